import type { Catalog } from "../../protocol/plugin/plugin.js";

export const desks = {
  human: () => import("./human.js"),
} satisfies Catalog;
