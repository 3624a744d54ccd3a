import type { Store } from "../../../protocol/plugin/store.js";
import type { Decision, Wait } from "../../../protocol/plugin/waits.js";
import { forEachIn, type RunRecord, type Subject, scan } from "../records.js";
import { callsOf } from "./approved-calls.js";
import { DECIDED, erasedName, isForStaff, Ledger, type Listing } from "./ledger.js";

/**
 * Keeps what staff have decided in a run that is about to be deleted, in the list of decisions itself. The fields are
 * copied one by one, so that a new field is erased until it is named here.
 */
export async function keepDecisions(store: Store, record: RunRecord): Promise<void> {
  const { id: runId, agent, user, conversation, startedAt } = record;
  const decided = (await new Ledger(async () => store).ofRun(runId)).filter(
    (wait) => wait.decision && isForStaff(wait),
  );
  if (decided.length === 0) return;
  const callOf = await callsOf(store, record);
  for (const wait of decided) {
    const { id, kind, plugin, createdAt = startedAt } = wait;
    const { outcome, approved, by, at, answer } = wait.decision as Decision;
    const decision = { outcome, approved, by, at, answer: typeof answer === "boolean" ? answer : undefined };
    const { key, succeeded } = callOf(wait);
    const idempotencyKey = key && `${runId}:${key}`;
    const common = { id, runId, agent, user, plugin, createdAt, decision, idempotencyKey, erasedAt: Date.now() };
    const erased: Wait =
      wait.kind === "approval"
        ? { ...common, kind: "approval", tool: wait.tool, input: null, usedAt: wait.usedAt, succeeded }
        : { ...common, kind: "question", text: "", to: "staff" };
    const listing: Listing = { kind, agent, user, conversation: erasedName(conversation), at, erased };
    // A run's id can be used again once it is deleted, and then its waits get the same ids.
    await store.put(DECIDED, `${id}@${createdAt}`, listing, { ifRevision: 0 });
  }
}

/** Deletes the decisions that have outlived their runs, of one run or of a subject, and says whether there were any. */
export async function forgetDecisions(store: Store, chosen: Subject & { runId?: string }): Promise<boolean> {
  const wanted = Object.entries({ ...chosen, conversation: erasedName(chosen.conversation) }).filter(
    ([, name]) => name !== undefined,
  );
  let found = false;
  await forEachIn(store, DECIDED, async ({ key, value }) => {
    const { erased, user, conversation } = value as Listing;
    if (!erased) return;
    const own: Record<string, string | undefined> = { runId: erased.runId, user, conversation };
    if (wanted.length === 0 || wanted.some(([field, name]) => own[field] !== name)) return;
    found = true;
    await store.delete(DECIDED, key);
  });
  return found;
}

/** The list is in the order of writing, so its first young entry ends the search. */
export async function expireDecisions(store: Store, cutoff: number): Promise<void> {
  for await (const { key, value } of scan(store, DECIDED, { limit: 100 })) {
    const { erased, at } = value as Listing;
    if ((erased?.erasedAt ?? at) > cutoff) return;
    if (erased) await store.delete(DECIDED, key);
  }
}
