import type { Catalog } from "../../protocol/plugin.js";

export const pipelines: Catalog = {
  pipeline: () => import("./pipeline.js"),
};
