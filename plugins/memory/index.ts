import type { Catalog } from "../../protocol/plugin.js";

export const memories: Catalog = {
  recall: () => import("./recall.js"),
};
