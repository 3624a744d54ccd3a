import type { Space, Store, Stored } from "../../../protocol/plugin/store.js";
import type { Decision, Wait } from "../../../protocol/plugin/waits.js";
import { shorterListing } from "../listings.js";
import { forEachIn, indexesOf, type RunRecord, type Subject, scan } from "../records.js";
import { callsOf } from "./approved-calls.js";
import { DECIDED, erasedName, isForStaff, Ledger, type Listing } from "./ledger.js";

/** A subject as a kept decision names it: its conversation is an `erasedName`. */
type Chosen = Subject & { runId?: string };

/** The spaces that list kept decisions, so that forgetting a run, a user or a conversation reads no other's. */
function listingsOf({ runId, ...subject }: Chosen): Space[] {
  const ofSubject = indexesOf(subject).map(([, ...below]) => ["kept-of", ...below]);
  return runId === undefined ? ofSubject : [["kept-of", "run", runId], ...ofSubject];
}

const subjectOf = ({ erased, user, conversation }: Listing): Chosen => ({ runId: erased?.runId, user, conversation });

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
    const name = `${id}@${createdAt}`;
    await Promise.all([
      ...listingsOf(subjectOf(listing)).map((space) => store.put(space, name, null)),
      store.put(DECIDED, name, listing, { ifRevision: 0 }),
    ]);
  }
}

/** Deletes the decisions that have outlived their runs, of one run or of a subject, and says whether there were any. */
export async function forgetDecisions(store: Store, given: Chosen): Promise<boolean> {
  const chosen = { ...given, conversation: erasedName(given.conversation) };
  const fields = (["runId", "user", "conversation"] as const).filter((field) => chosen[field] !== undefined);
  if (fields.length === 0) return false;
  const listing = await shorterListing(store, { space: DECIDED, listingsOf }, chosen);
  let found = false;
  await forEachIn(store, listing, async ({ key }) => {
    const stored = await store.get(DECIDED, key);
    if (!stored) return store.delete(listing, key);
    const own = subjectOf(stored.value as Listing);
    if (fields.some((field) => own[field] !== chosen[field])) return;
    found = true;
    await deleteKept(store, stored);
  });
  return found;
}

/** The decision goes first, so that it is never left where no listing leads to it. */
async function deleteKept(store: Store, { key, value }: Stored): Promise<void> {
  await store.delete(DECIDED, key);
  await Promise.all(listingsOf(subjectOf(value as Listing)).map((listing) => store.delete(listing, key)));
}

/** The list is in the order of writing, so its first young entry ends the search. */
export async function expireDecisions(store: Store, cutoff: number): Promise<void> {
  for await (const stored of scan(store, DECIDED, { limit: 100 })) {
    const { erased, at } = stored.value as Listing;
    if ((erased?.erasedAt ?? at) > cutoff) return;
    if (erased) await deleteKept(store, stored);
  }
}
