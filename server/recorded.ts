import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Conclave, RunOptions, RunRecord } from "../index.js";
import { failure } from "../protocol/call/replies.js";
import { ConclaveError, type ErrorData, isRetryable } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import type { Space } from "../protocol/plugin/store.js";

const POLL = 200;

/** `isCustomer` is set if the request is a customer's, which may not undo a cancellation by staff. */
type Named = RunOptions & { runId: string; isCustomer: boolean };
type Step = { error?: ErrorData; children: Step[] };

export function findRun(app: Conclave, id: string): Promise<RunRecord | undefined> {
  return app.runs.get(id).catch((error) => (error.code === "NOT_FOUND" ? undefined : Promise.reject(error)));
}

/** Holds the number of the last attempt that staff cancelled. It is deleted with the run. */
const staffCancelOf = (runId: string): [Space, string] => [["run", runId, "staff"], "cancel"];

export async function noteStaffCancel(app: Conclave, id: string): Promise<void> {
  const record = await findRun(app, id);
  if (!record || record.status === "done" || record.status === "failed") return;
  // A queued run may begin its first attempt before the cancellation reaches it.
  await (await app.store()).put(...staffCancelOf(id), Math.max(record.attempts, 1));
}

async function isCancelledByStaff(app: Conclave, { id, status, attempts }: RunRecord): Promise<boolean> {
  if (status !== "cancelled" && status !== "interrupted") return false;
  const noted = await (await app.store()).get(...staffCancelOf(id));
  return typeof noted?.value === "number" && noted.value >= attempts;
}

/** Starts a recorded run, returns its stored Result, or resumes it. A run whose failure may be temporary is resumed. */
export async function runOnce(app: Conclave, input: unknown, options: Named, isTriedAgain = false): Promise<Result> {
  const record = await findRun(app, options.runId);
  const { status, result: earlier } = record ?? {};
  if (record && options.isCustomer && (await isCancelledByStaff(app, record))) {
    return earlier ?? failure(record.id, new ConclaveError("CANCELLED", "the run was cancelled"));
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
    const result = await runOnce(app, input, options);
    if (result.ok || result.error.code !== "CONFLICT" || !result.error.retryable) return result;
    await sleep(POLL);
    if (options.signal?.aborted) return result;
  }
}

/**
 * Whether resuming a failed run may help. After an effect the run's error says `retryable: false`, since a new run
 * would repeat the effect. A resume would not, so the error of the call that failed first decides.
 */
export async function mayResume(app: Conclave, result: Result): Promise<boolean> {
  if (result.ok) return false;
  const { error, runId } = result;
  if (isRetryable(error)) return true;
  if (!isRetryable({ ...error, retryable: undefined })) return false;
  const trace = await app.runs.trace(runId).catch(() => undefined);
  const cause = trace && rootCause(trace).error;
  return cause?.code === error.code && isRetryable(cause);
}

function rootCause(step: Step): Step {
  const failed = step.children.findLast(({ error }) => error);
  return failed ? rootCause(failed) : step;
}
