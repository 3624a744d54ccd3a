import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Conclave, RunRecord } from "../index.js";
import { isCancelledByOther } from "../orchestrator/runs/cancellations.js";
import type { StartOptions } from "../orchestrator/runs/options.js";
import { runOf } from "../orchestrator/runs/waits/ledger.js";
import { failure } from "../protocol/call/replies.js";
import { ConclaveError, type ErrorCode, type ErrorData, isRetryable } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";

const POLL = 200;

/** `sender` is the name of whoever sent the request, and `closing` aborts when the server starts to shut down. */
type Named = StartOptions & { runId: string; sender: string; closing: AbortSignal };
/** No user has an empty name, so every noted cancellation is somebody else's. */
const NOBODY = "";
type Step = { error?: ErrorData; children: Step[] };

export function findRun(app: Conclave, id: string): Promise<RunRecord | undefined> {
  return app.runs.get(id).catch((error) => (error.code === "NOT_FOUND" ? undefined : Promise.reject(error)));
}

/** Starts a recorded run, returns its stored Result, or resumes it. A run whose failure may be temporary is resumed. */
export async function runOnce(app: Conclave, input: unknown, options: Named, isTriedAgain = false): Promise<Result> {
  const record = await findRun(app, options.runId);
  // In the conversation's line, this request would take up the run as soon as somebody cancelled or deleted it.
  if (record?.status === "running" && options.conversation !== undefined) {
    return (await waitForEnd(app, options)) ?? runOnce(app, input, options, isTriedAgain);
  }
  const { status, result: earlier } = record ?? {};
  if (record && (await isCancelledByOther(await app.store(), record, options.sender))) {
    return earlier ?? cancelled(record.id);
  }
  const result = await app.run(input, { ...options, record: true });
  // Only the same request gets the recorded failure back. A different request must not resume that run.
  const isDue =
    status === "failed" && isDeepStrictEqual(result, earlier) && (isTriedAgain || (await mayResume(app, result)));
  return isDue ? app.runs.resume(options.runId, options) : result;
}

/** Like `runOnce`, but waits while another process is executing the run. */
export async function rejoin(app: Conclave, input: unknown, options: Named): Promise<Result> {
  for (;;) {
    const isRunning = (await findRun(app, options.runId))?.status === "running";
    const result = (isRunning && (await waitForEnd(app, options))) || (await runOnce(app, input, options));
    if (result.ok || result.error.code !== "CONFLICT" || !result.error.retryable) return result;
    await sleep(POLL);
    if (options.signal?.aborted) return result;
  }
}

/**
 * Waits while another request has the run. Gives a Result if this request must not go on with it, as when somebody has
 * cancelled or deleted it meanwhile. That holds even for its own sender, whose cancellation is the later wish.
 */
async function waitForEnd(app: Conclave, { runId, signal, closing, timeout }: Named): Promise<Result | undefined> {
  const deadline = Date.now() + (timeout ?? Number.POSITIVE_INFINITY);
  const giveUp = (code: ErrorCode, why: string) => failure(runId, new ConclaveError(code, why));
  for (;;) {
    await sleep(POLL);
    if (closing.aborted) return giveUp("UNAVAILABLE", "the server is shutting down");
    const record = signal?.aborted ? undefined : await findRun(app, runId);
    if (!record || (await isCancelledByOther(await app.store(), record, NOBODY))) return cancelled(runId);
    if (record.status !== "running") return undefined;
    if (Date.now() >= deadline) return giveUp("TIMEOUT", "the time ran out while an earlier request had the run");
  }
}

const cancelled = (runId: string): Result => failure(runId, new ConclaveError("CANCELLED", "the run was cancelled"));

/** A message that answered a question has a record of its own, which stands for the run that asked. */
export async function askingRun(app: Conclave, record: RunRecord): Promise<RunRecord> {
  return (record.answers && (await findRun(app, runOf(record.answers.id)))) ?? record;
}

/**
 * Whether resuming a failed run may help. After an effect the run's error says `retryable: false`, since a new run
 * would repeat the effect. A resume would not, so the error of the call that failed first decides, unless a plugin
 * that passed it on may have had an effect in its own code.
 */
export async function mayResume(app: Conclave, result: Result): Promise<boolean> {
  if (result.ok) return false;
  const { error, runId } = result;
  if (isRetryable(error)) return true;
  if (!isRetryable({ ...error, retryable: undefined })) return false;
  const trace = await app.runs.trace(runId).catch(() => undefined);
  const first = trace && app.plugin(trace.plugin);
  if (!trace || (first && !first.coordinates && !first.idempotent)) return false;
  const failures = failuresBelow(trace);
  const cause = failures.at(-1);
  return cause?.code === error.code && isRetryable(cause) && failures.every(({ retryable }) => retryable !== false);
}

/** The errors on the way from a failed call down to the call that failed first. */
function failuresBelow({ children }: Step): ErrorData[] {
  const failed = children.findLast(({ error }) => error);
  return failed?.error ? [failed.error, ...failuresBelow(failed)] : [];
}
