import type { Catalog } from "../../protocol/plugin/plugin.js";

export const embeddings: Catalog = {
  "local-embeddings": () => import("./local.js"),
};
