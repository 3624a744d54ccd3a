import type { Catalog } from "../../protocol/plugin/plugin.js";

export const debates = {
  debate: () => import("./debate.js"),
} satisfies Catalog;
