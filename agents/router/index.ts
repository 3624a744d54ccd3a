import type { Catalog } from "../../protocol/plugin.js";

export const routing: Catalog = {
  router: () => import("./router.js"),
};
