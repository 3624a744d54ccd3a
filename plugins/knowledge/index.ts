import type { Catalog } from "../../protocol/plugin/plugin.js";

export const knowledge = {
  knowledge: () => import("./knowledge.js"),
} satisfies Catalog;
