import type { Catalog } from "../../protocol/plugin/plugin.js";

export const routing = {
  router: () => import("./router.js"),
} satisfies Catalog;
