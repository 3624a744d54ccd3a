import type { Catalog } from "../../protocol/plugin/plugin.js";

export const routing: Catalog = {
  router: () => import("./router.js"),
};
