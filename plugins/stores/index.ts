import type { Catalog } from "../../protocol/plugin/plugin.js";

export const stores = {
  memory: () => import("./memory.js"),
  file: () => import("./file.js"),
  sqlite: () => import("./sqlite.js"),
  postgres: () => import("./postgres.js"),
} satisfies Catalog;
