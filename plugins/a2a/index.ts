import type { Catalog } from "../../protocol/plugin/plugin.js";

export const remoteAgents: Catalog = {
  a2a: () => import("./a2a.js"),
};
