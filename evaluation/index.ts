import type { evaluate as Evaluate } from "./evaluate.js";
import type { exportCases as ExportCases } from "./export.js";

export type { ScoreRequest, ToolUse, Verdict } from "../plugins/scorers/scorer.js";
export type { ExportedCase, ExportOptions } from "./export.js";
export type { Difference, Score } from "./statistics.js";
export type { AgentResult } from "./tally/agent.js";
export type { BaselineResult } from "./tally/baseline.js";
export type { Evaluation } from "./tally/evaluation.js";
export type { EvaluatedRow, EvaluateOptions, RowScore, ScorerFunction, ScorerSpec } from "./types.js";

// Both load their code on first use, so that a program that never evaluates starts no slower.

/** Runs agents on rows and scores them. A bad score is no error: see `passed`. Throws CANCELLED if it is stopped. */
export const evaluate: typeof Evaluate = async (...args) => (await import("./evaluate.js")).evaluate(...args);

/** Turns recorded runs, or staff's corrections, into rows for `evaluate`. */
export const exportCases: typeof ExportCases = async function* (...args) {
  yield* (await import("./export.js")).exportCases(...args);
};
