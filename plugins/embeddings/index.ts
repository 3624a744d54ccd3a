import type { Catalog } from "../../protocol/plugin/plugin.js";

export const embeddings = {
  "local-embeddings": () => import("./local.js"),
} satisfies Catalog;
