import type { Catalog } from "../../protocol/plugin/plugin.js";

/** These need nothing but their config. */
export const pureScorers = {
  "score-answer": () => import("./answer.js"),
  "score-contains": () => import("./contains.js"),
  "score-pattern": () => import("./pattern.js"),
  "score-number": () => import("./number.js"),
  "score-fields": () => import("./fields.js"),
  "score-tools": () => import("./tools.js"),
} satisfies Catalog;

export const scorers = {
  ...pureScorers,
  "score-similarity": () => import("./similarity.js"),
  "score-judge": () => import("./judge.js"),
  "score-pairwise": () => import("./pairwise.js"),
} satisfies Catalog;
