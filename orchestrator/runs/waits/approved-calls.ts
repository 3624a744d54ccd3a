import { ConclaveError } from "../../../protocol/errors.js";
import type { Store } from "../../../protocol/plugin/store.js";
import { ROOT_KEY } from "../../dispatch/journal/keys.js";
import { readSteps } from "../recording/step-log.js";
import { isOpen, type RunRecord } from "../records.js";
import { isForStaff, Ledger, type StoredWait } from "./ledger.js";
import { waitIdOf } from "./run-waits.js";

/** What a run's record says of the call that a wait belongs to. */
type WaitingCall = { key: string | undefined; hasEnded: boolean; succeeded: boolean };

export async function callsOf(store: Store, record: RunRecord): Promise<(wait: StoredWait) => WaitingCall> {
  const first = isOpen(record) ? [] : [{ key: ROOT_KEY, error: !record.result?.ok }];
  const steps = [...first, ...(await readSteps(store, record.id))];
  return ({ id, call }) => {
    // Format 1 did not store the call's key, but made the wait's id from it.
    const key = call?.key ?? steps.find((step) => waitIdOf(record.id, step.key) === id)?.key;
    const tries = steps.filter((step) => step.key === key);
    return { key, hasEnded: tries.length > 0, succeeded: tries.some(({ error }) => !error) };
  };
}

/** Throws a retryable CONFLICT if stopping this open run could cut short what staff have agreed to, such as a refund. */
export async function requireStoppable(store: Store, record: RunRecord): Promise<void> {
  if (!(await isActingOnApproval(store, record))) return;
  const message = `run ${record.id} is carrying out what staff have approved; try again when it has finished`;
  throw new ConclaveError("CONFLICT", message, { retryable: true });
}

async function isActingOnApproval(store: Store, record: RunRecord): Promise<boolean> {
  const decided = (await new Ledger(async () => store).ofRun(record.id)).filter(({ decision }) => decision);
  const agreed = decided.filter(
    (wait) => wait.decision?.approved || (isForStaff(wait) && wait.decision?.outcome === "answered"),
  );
  if (agreed.length === 0) return false;
  // What an approval or an answer leads to may be a later call than its own. Format 1 did not count `decided`.
  if (record.status !== "paused" || decided.length > (record.decided ?? Infinity)) return true;
  const callOf = await callsOf(store, record);
  return agreed.some((wait) => wait.kind === "approval" && !callOf(wait).hasEnded);
}
