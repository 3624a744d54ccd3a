import type { Catalog } from "../../protocol/plugin/plugin.js";

export const reporting = {
  report: () => import("./writer.js"),
  rows: () => import("./reader.js"),
} satisfies Catalog;
