import type { Catalog } from "../../protocol/plugin/plugin.js";

export const modelAgents: Catalog = {
  agent: () => import("./agent.js"),
  "sliding-window": () => import("./compaction.js").then(({ slidingWindow }) => ({ default: slidingWindow })),
  summary: () => import("./compaction.js").then(({ summary }) => ({ default: summary })),
  "key-facts": () => import("./compaction.js").then(({ keyFacts }) => ({ default: keyFacts })),
};
