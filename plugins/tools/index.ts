import type { Catalog } from "../../protocol/plugin/plugin.js";

export const tools = {
  calculator: () => import("./calculator.js"),
  command: () => import("./command.js"),
  http: () => import("./http.js"),
  mcp: () => import("./mcp.js"),
  question: () => import("./question.js"),
} satisfies Catalog;
