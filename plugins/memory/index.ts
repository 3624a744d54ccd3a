import type { Catalog } from "../../protocol/plugin/plugin.js";

export const memories: Catalog = {
  recall: () => import("./recall.js"),
};
