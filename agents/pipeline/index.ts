import type { Catalog } from "../../protocol/plugin/plugin.js";

export const pipelines: Catalog = {
  pipeline: () => import("./pipeline.js"),
};
