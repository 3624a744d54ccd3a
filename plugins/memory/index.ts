import type { Catalog } from "../../protocol/plugin/plugin.js";

export const memories = {
  recall: () => import("./recall.js"),
} satisfies Catalog;
