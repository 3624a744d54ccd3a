import type { Catalog } from "../../protocol/plugin/plugin.js";

export const desks: Catalog = {
  human: () => import("./human.js"),
};
