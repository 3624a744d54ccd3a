import { digest } from "../../orchestrator/dispatch/journal/keys.js";
import { failure } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import { swapped } from "../cases.js";
import { firstAnswers } from "../debate.js";
import type { Scorers } from "../scorers.js";
import type { Subject } from "../subjects.js";
import type { Attempt, Case, EvaluatedRow, EvaluateOptions } from "../types.js";
import type { Folder, Stage } from "./folder.js";
import { asLines, writing } from "./lines.js";
import type { Runner } from "./runner.js";
import { Schedule } from "./schedule.js";

export interface StageDeps {
  folder: Folder;
  runner: Runner;
  scorers: Scorers;
  subjects: Subject[];
  options: EvaluateOptions;
}

/** What a stage's cases hold: their number, the trials of each, and the number of each conversation's last row. */
export type Outline = { total: number; trials: number; lastRows: Map<string, number> };

const CONCURRENCY = 16;
const PROGRESS_INTERVAL = 100;

/** Hands `take` the rows of each case in the file's order: first those that are recorded, then the rest as they finish. */
export async function runStage(
  deps: StageDeps,
  stage: Stage,
  outline: Outline,
  take: (rows: EvaluatedRow[], lines: string) => unknown,
): Promise<void> {
  const { folder, runner, scorers, subjects, options } = deps;
  const { concurrency = CONCURRENCY, rescore, onProgress } = options;
  if (!rescore) for (const { name } of subjects) await runner.claim(stage, name);
  for (const name of scorers.plugins) await runner.claim(`${stage}.scorer`, name);

  let [done, reportedAt] = [0, performance.now()];
  const finish = async (rows: EvaluatedRow[], lines: string) => {
    await take(rows, lines);
    done++;
    if (performance.now() - reportedAt < PROGRESS_INTERVAL) return;
    reportedAt = performance.now();
    onProgress?.({ activity: stage === "fit" ? "Fitting" : "Scoring", done, total: outline.total });
  };
  for await (const rows of folder.finished(stage, subjects.length * outline.trials)) await finish(rows, asLines(rows));

  const schedule = new Schedule(concurrency);
  const recorded = done;
  let row = 0;
  const begin = async (each: Case | Attempt[]): Promise<EvaluatedRow[]> => {
    if (++row <= recorded) return [];
    if (Array.isArray(each)) return allOf(each.map((attempt) => schedule.run(() => scorers.score(attempt, runner))));
    return allOf(beginCase(deps, schedule, stage, outline, each, row));
  };
  await writing(folder.results(stage), "a", async (write) => {
    for await (const rows of schedule.inOrder(folder.cases<Case | Attempt[]>(stage), begin, () => runner.stop())) {
      if (rows.length === 0) continue;
      const lines = asLines(rows);
      write(lines);
      await finish(rows, lines);
    }
  }).finally(() => onProgress?.(undefined));
  runner.throwIfStopped();
}

/** Like `Promise.all`, but leaves nothing running when it throws. */
async function allOf<T>(tasks: Promise<T>[]): Promise<T[]> {
  if (tasks.length > 1) await Promise.allSettled(tasks);
  return Promise.all(tasks);
}

/** Starts every trial of every agent on one case. Each has a conversation of its own. */
function beginCase(deps: StageDeps, schedule: Schedule, stage: Stage, outline: Outline, given: Case, row: number) {
  const { folder, runner, scorers, subjects, options } = deps;
  return subjects.flatMap((subject, position) =>
    Array.from({ length: outline.trials }, (_, i) => {
      const [trial, lane] = [i + 1, `eval-${folder.id}.${stage}.${position + 1}.${i + 1}`];
      // The file's own value could be the id of a real conversation.
      const conversation = given.conversation && `${lane}.${digest(given.conversation)}`;
      const each = options.pairwise && trial === 2 ? swapped(given) : given;
      const task = async () => {
        const attempt = await attemptCase(deps, subject, each, { row, trial, runId: `${lane}.${row}` }, conversation);
        if (subject.debate && stage === "rows" && subject.isCompared) {
          attempt.members = await firstAnswers(runner, subject.debate, attempt);
        }
        if (conversation && outline.lastRows.get(given.conversation ?? "") === row) await runner.forget(conversation);
        return scorers.score(attempt, runner);
      };
      return schedule.run(task, conversation);
    }),
  );
}

async function attemptCase(
  { runner, options: { approveField = "", answerField = "", scorers = [] } }: StageDeps,
  { name: agent, isRouter }: Subject,
  { line, input, expected, values, conversation, problem }: Case,
  { row, trial, runId }: Pick<Attempt, "row" | "trial" | "runId">,
  talk?: string,
): Promise<Attempt> {
  const replies = { approvals: values[approveField], answers: values[answerField], isConversation: Boolean(talk) };
  const { result, ...measures } = problem
    ? { result: failure(runId, new ConclaveError("INVALID_INPUT", problem)), calls: 0, toolCalls: [] }
    : await runner.measure(agent, input, runId, talk, replies);
  const { details, usage } = result;
  const confidence = isRouter && typeof details.confidence === "number" ? details.confidence : undefined;
  // A router has done its part once it has chosen a desk, though that desk may wait for somebody.
  const isRouted = isRouter && !scorers.length && !result.ok && result.error.code === "PAUSED" && "by" in details;
  const [output, error] = result.ok ? [result.output] : isRouted ? [null] : [undefined, result.error];
  return {
    row,
    line,
    agent,
    trial,
    runId,
    conversation,
    input,
    expected,
    output,
    error,
    confidence,
    usage,
    ...measures,
    details,
    values,
  };
}
