import type { Catalog } from "../../protocol/plugin/plugin.js";

export const remoteAgents = {
  a2a: () => import("./a2a.js"),
} satisfies Catalog;
