import type { Catalog } from "../../protocol/plugin/plugin.js";

export const debates: Catalog = {
  debate: () => import("./debate.js"),
};
