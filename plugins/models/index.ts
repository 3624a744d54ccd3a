import type { Catalog } from "../../protocol/plugin/plugin.js";

export const models = {
  "openai-compatible": () => import("./openai-compatible.js"),
  "ai-sdk": () => import("./ai-sdk.js"),
} satisfies Catalog;
