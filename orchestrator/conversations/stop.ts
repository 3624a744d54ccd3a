import { failure } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Store } from "../../protocol/plugin/store.js";
import { LISTED_RUNS, readListing, shorterListing } from "../runs/listings.js";
import { openingRun } from "../runs/opening.js";
import type { Recorder } from "../runs/recorder.js";
import { asRun, isOpen, type RunRecord } from "../runs/records.js";
import { requireStoppable } from "../runs/waits/approved-calls.js";
import type { ConversationId } from "./messages.js";
import { isIn } from "./reader.js";

export interface StopDeps {
  store(): Promise<Store>;
  recorder: Pick<Recorder, "find" | "conclude">;
  /** Cancels a run in whichever process has it. */
  cancel(id: string): Promise<unknown>;
}

/** Cancels a conversation's recorded runs. Throws CONFLICT if one of them is acting on an approval. */
export async function stopConversation(deps: StopDeps, id: ConversationId): Promise<void> {
  const open = await openRuns(await deps.store(), id);
  // All are checked first, so that a refusal leaves the conversation as it was.
  for (const runId of open) await stoppable(deps, runId);
  await Promise.all(open.map((runId) => stopRun(deps, runId)));
}

async function openRuns(store: Store, id: ConversationId): Promise<string[]> {
  const opening = await openingRun(store, id.conversation);
  const runs: RunRecord[] = opening && opening.user === id.user ? [opening] : [];
  for await (const stored of readListing(store, LISTED_RUNS, await shorterListing(store, LISTED_RUNS, id))) {
    if (isOpen(asRun(stored)) && isIn(asRun(stored), id)) runs.push(asRun(stored));
  }
  return runs.map((run) => run.id);
}

/** Gives the run's record as it was before the check, or undefined if the run has ended. */
async function stoppable({ store, recorder }: StopDeps, runId: string) {
  const found = await recorder.find(runId);
  if (!found || !isOpen(found.record)) return undefined;
  await requireStoppable(await store(), found.record);
  return found;
}

/** The compare-and-set fails if an approver has resumed the run since the check, which is then made again. */
async function stopRun(deps: StopDeps, runId: string): Promise<unknown> {
  const found = await stoppable(deps, runId);
  if (!found) return;
  if (found.record.status === "running") return deps.cancel(runId);
  const cancelled = failure(runId, new ConclaveError("CANCELLED", "the run was cancelled"));
  return (await deps.recorder.conclude(found.record, found.revision, cancelled)) || stopRun(deps, runId);
}
