import type { Catalog } from "../../protocol/plugin.js";

export const stores: Catalog = {
  memory: () => import("./memory.js"),
  sqlite: () => import("./sqlite.js"),
};
