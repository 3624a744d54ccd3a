import type { Catalog } from "../../protocol/plugin/plugin.js";

export const modelAgents = {
  agent: () => import("./agent.js"),
  "sliding-window": async () => ({ default: (await import("./compaction.js")).slidingWindow }),
  summary: async () => ({ default: (await import("./compaction.js")).summary }),
  "key-facts": async () => ({ default: (await import("./compaction.js")).keyFacts }),
} satisfies Catalog;
