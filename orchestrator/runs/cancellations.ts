import type { Space, Store } from "../../protocol/plugin/store.js";
import { asRun, RUNS, type RunRecord } from "./records.js";

/** For each person who has cancelled the run, the number of the attempt. It is deleted with the run. */
const cancellationsOf = (runId: string): Space => ["run", runId, "cancellations"];

/** With no `by`, the program has cancelled it. */
export async function noteCancellation(store: Store, runId: string, by?: string): Promise<void> {
  const stored = await store.get(RUNS, runId);
  const record = stored && asRun(stored);
  if (!record || record.status === "done" || record.status === "failed") return;
  // A queued run may begin its first attempt before the cancellation reaches it.
  await store.put(cancellationsOf(runId), keyOf(by), Math.max(record.attempts, 1));
}

/** A request that is sent again may undo only a cancellation by its own sender. */
export async function isCancelledByOther(store: Store, record: RunRecord, sender: string): Promise<boolean> {
  if (record.status !== "cancelled" && record.status !== "interrupted") return false;
  const noted = await store.list(cancellationsOf(record.id));
  return noted.some(({ key, value }) => key !== keyOf(sender) && (value as number) >= record.attempts);
}

const keyOf = (by: string | undefined): string => (by === undefined ? "program" : `by ${by}`);
