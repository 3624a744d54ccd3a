import { access, constants, mkdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { ConclaveError } from "../protocol/errors.js";
import { readCases } from "./cases.js";
import type { Folder, Stage } from "./run/folder.js";
import { readResults } from "./run/lines.js";
import type { Outline } from "./run/stage.js";
import { specsOf } from "./scorers.js";
import type { EvaluateOptions, Rows } from "./types.js";

const MAX_TRIALS = 1000;

const invalid = (message: string) => new ConclaveError("INVALID_INPUT", message);

export function checkOptions(options: EvaluateOptions): void {
  const { expect, scorers = [], trials = 1, concurrency = 1, pairwise, judge, exact, rescore, fit } = options;
  const isShare = (value = 0) => value >= 0 && value <= 1;
  const faults: [isFaulty: unknown, message: string][] = [
    [expect === undefined && !scorers.length && !rescore, "name the right answers with --expect, or give a --scorer"],
    [!Number.isInteger(trials) || trials < 1 || trials > MAX_TRIALS, `--trials must be from 1 to ${MAX_TRIALS}`],
    [!Number.isInteger(concurrency) || concurrency < 1, "--concurrency must be a whole number above zero"],
    [!isShare(options.min) || !isShare(options.margin), "--min and --margin must be from 0 to 1"],
    [options.margin !== undefined && !options.baseline, "--margin needs --baseline"],
    [options.resume && options.dir === undefined, "resume needs the dir that the evaluation was recorded in"],
    [
      scorers.length && (pairwise || judge || exact || fit),
      "--scorer cannot be used with --pairwise, --judge, --exact or --fit",
    ],
    [pairwise && (trials > 1 || options.conversationField), "--pairwise cannot be used with --trials or conversations"],
    [
      rescore && (fit || options.agent?.length || trials > 1),
      "--rescore runs nothing, so it takes no --fit, --agent or --trials",
    ],
    [
      options.record === false && (options.approveField ?? options.answerField),
      "a run can wait only if it is recorded",
    ],
  ];
  const [, message] = faults.find(([isFaulty]) => isFaulty) ?? [];
  if (message) throw invalid(message);
}

/** The options that decide what a row holds. An evaluation resumes only with the same ones. */
export function settingsOf(options: EvaluateOptions, agents: string[]): string {
  const { approveField, answerField, exact, trials, judge, pairwise, compare = true, record = true } = options;
  const settings = [
    agents,
    specsOf(options),
    approveField,
    answerField,
    exact,
    trials,
    judge,
    pairwise,
    compare,
    record,
    options.makeApprovedCalls,
  ];
  return JSON.stringify(settings, (_, value) => (typeof value === "function" ? String(value) : value));
}

const columnsOf = (options: EvaluateOptions) => specsOf(options).flatMap(({ expect }) => expect ?? []);

export async function spoolCases(folder: Folder, stage: Stage, rows: Rows, options: EvaluateOptions): Promise<Outline> {
  const lastRows = new Map<string, number>();
  async function* cases() {
    let row = 0;
    for await (const each of readCases(rows, options, columnsOf(options))) {
      row++;
      if (options.signal?.aborted)
        throw new ConclaveError("CANCELLED", "the evaluation was stopped before its first row");
      if (each.conversation !== undefined) lastRows.set(each.conversation, row);
      yield each;
    }
  }
  const total = await folder.spool(stage, cases());
  if (total === 0)
    throw invalid(typeof rows === "string" ? `${rows} has no rows to score` : "there are no rows to score");
  return { total, trials: options.pairwise ? 2 : (options.trials ?? 1), lastRows };
}

/** Copies the rows of an earlier evaluation, with `expect` in place of the column that it had. */
export async function spoolResults(folder: Folder, file: Rows, options: EvaluateOptions) {
  if (typeof file !== "string") throw invalid("rescore takes the path of an evaluation's out file");
  const expect = options.pairwise ? undefined : options.expect;
  const columns = [expect ?? [], options.by ?? [], columnsOf(options)].flat();
  let first: string[] | undefined;
  async function* cases(path: string) {
    for await (const rows of readResults(path)) {
      const agents = rows.map(({ agent }) => agent);
      first ??= agents;
      if (agents.join() !== first.join()) throw invalid(`${path} has only part of row ${rows[0]?.row}`);
      const missing = columns.find((column) => rows.some(({ values, error }) => !error && !(column in values)));
      if (missing !== undefined) throw invalid(`row ${rows[0]?.row} of ${path} has no column "${missing}"`);
      yield rows.map((row) => (expect === undefined ? row : { ...row, expected: row.values[expect] ?? null }));
    }
  }
  const total = await folder.spool("rows", cases(file));
  const agents = [...new Set(first)];
  const outline: Outline = { total, trials: (first?.length ?? 0) / agents.length, lastRows: new Map() };
  return { agents, outline };
}

/** Finds out before any call is paid for whether a file can be written. `what` names it in an error. */
export async function prepareOutput(what: string, file: string, inputs: unknown[]): Promise<void> {
  const identify = (path: unknown) =>
    typeof path === "string" ? stat(path, { bigint: true }).catch(() => undefined) : undefined;
  try {
    const existing = await identify(file);
    if (existing?.isDirectory()) throw new Error("it is a folder");
    for (const input of await Promise.all(inputs.map(identify))) {
      if (input && input.ino === existing?.ino && input.dev === existing.dev)
        throw new Error("it is one of the inputs");
    }
    await mkdir(dirname(file), { recursive: true });
    await access(existing ? file : dirname(file), constants.W_OK);
  } catch (error) {
    throw invalid(`cannot write ${what} to ${file}: ${(error as Error).message}`);
  }
}
