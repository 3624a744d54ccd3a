import type { Catalog } from "../../protocol/plugin/plugin.js";

export const pipelines = {
  pipeline: () => import("./pipeline.js"),
} satisfies Catalog;
