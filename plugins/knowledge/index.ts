import type { Catalog } from "../../protocol/plugin/plugin.js";

export const knowledge: Catalog = {
  knowledge: () => import("./knowledge.js"),
};
