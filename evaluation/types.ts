import type { ScoreRequest, ToolUse, Verdict } from "../plugins/scorers/scorer.js";
import type { ErrorData } from "../protocol/errors.js";
import type { Json, JsonObject } from "../protocol/json.js";
import type { Context, Usage } from "../protocol/plugin/context.js";

export type ScorerFunction = (request: ScoreRequest, ctx: Context) => Verdict | Promise<Verdict>;

/** A built-in scorer such as `contains`, a plugin of the config, a file's path or a function. */
export type ScorerUse = string | ScorerFunction;

/** `expect` is the column that this scorer takes as the expected value. */
export type ScorerSpec = { use: ScorerUse; name?: string; expect?: string; config?: object };

/** Called now and then during an activity such as "Scoring", and with `undefined` when the activity ends. */
export type ProgressListener = (progress: { activity: string; done: number; total: number } | undefined) => void;

/** A file's path, or the rows themselves. */
export type Rows = string | Iterable<object> | AsyncIterable<object>;

/** The options of `conclave eval`, which docs/evaluation.md describes. */
export interface EvaluateOptions {
  expect?: string;
  field?: string;
  conversationField?: string;
  approveField?: string;
  /** A yes in `approveField` makes the real call. By default it is answered without being made. */
  makeApprovedCalls?: boolean;
  answerField?: string;
  /** A column whose values are also scored apart. */
  by?: string;
  /** By default the config's `entry`. The others are compared with the first. */
  agent?: string | string[];
  scorers?: (ScorerUse | ScorerSpec)[];
  exact?: boolean;
  trials?: number;
  concurrency?: number;
  /** The agent is a judge, and the expected values are labels. */
  judge?: boolean;
  /** The agent is a judge of the two answers in these columns. */
  pairwise?: [string, string];
  fit?: Rows;
  compare?: boolean;
  targetAccuracy?: number;
  min?: number;
  /** The `out` file of an earlier evaluation. */
  baseline?: string;
  margin?: number;
  /** A JSONL file for every row. */
  out?: string;
  /** The rows are an earlier `out` file, and no agent runs. */
  rescore?: boolean;
  /** Where records are kept. Without it they go to a temporary folder, and `resume` cannot be used. */
  dir?: string;
  /** Goes on with the latest evaluation in `dir` that has the same rows and options. */
  resume?: boolean;
  /** With false, only finished rows are kept, and not each call. */
  record?: boolean;
  signal?: AbortSignal;
  onRow?(row: EvaluatedRow): void;
  onProgress?: ProgressListener;
}

/** A row to score. One that could not be read has a `problem`, and counts as a failure. */
export type Case = {
  line: number;
  input: Json;
  expected: Json;
  /** Every column of the row. */
  values: JsonObject;
  conversation?: string;
  problem?: string;
};

/** `answer` is null if the member gave none, and absent if its reply was not read. */
export type MemberCall = { member: string; answer?: Json; error?: ErrorData };

/** One answer of one agent to a case. */
export type Attempt = Omit<Case, "problem"> & {
  /** The case's place among the rows, from 1. */
  row: number;
  agent: string;
  /** From 1. With `pairwise`, 1 has the answers in the file's order and 2 has them swapped. */
  trial: number;
  runId: string;
  output?: Json;
  error?: ErrorData;
  details: JsonObject;
  /** A router's, in its label. */
  confidence?: number;
  usage: Usage;
  /** Milliseconds. Absent if nothing ran. */
  latency?: number;
  /** The requests that the agent itself made. */
  calls: number;
  toolCalls: ToolUse[];
  /** For a debate: each member's first answer, and the calls that were made only to learn those. */
  members?: { answers: Json[]; extraTurns: MemberCall[] };
  /** The calls to the members of debates that the agent called. */
  innerTurns?: MemberCall[];
};

/** What a scorer made of an answer. With an `error`, the scorer itself failed. */
export type RowScore = { score?: number; pass?: boolean; reason?: string; error?: ErrorData; usage?: Usage };

/** A line of the `out` file. `correct` is null if a scorer failed. `label` is a router's or a judge's. */
export type EvaluatedRow = Attempt & { label?: string; scores: Record<string, RowScore>; correct: boolean | null };
