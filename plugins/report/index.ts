import type { Catalog } from "../../protocol/plugin/plugin.js";

export const reporting: Catalog = {
  report: () => import("./writer.js"),
  rows: () => import("./reader.js"),
};
