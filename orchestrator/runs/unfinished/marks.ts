import { conversationSpace, type Space, type Store } from "../../../protocol/plugin/store.js";
import { LISTED_RUNS, readListing, shorterListing } from "../listings.js";
import { asRun, type RunRecord, type Subject } from "../records.js";

/**
 * Lists the runs of a conversation that stopped short, so that a later turn finds them with one read. The mark of a
 * recorded run is empty, and its record has the last word.
 */
export const unfinishedOf = (owner: Subject): Space => conversationSpace(owner, "#unfinished");

export async function markUnfinished(store: Store, record: RunRecord): Promise<void> {
  if (record.conversation !== undefined && record.attempts) await store.put(unfinishedOf(record), record.id, null);
}

/** A killed process marks nothing, so whoever finds its lock on a conversation looks for the run that it left. */
export async function markInterrupted(store: Store, { user, conversation }: Subject): Promise<void> {
  const listing = await shorterListing(store, LISTED_RUNS, { user, conversation });
  for await (const stored of readListing(store, LISTED_RUNS, listing)) {
    const record = asRun(stored);
    const isOwn = record.user === user && record.conversation === conversation;
    if (isOwn && record.status === "running") await markUnfinished(store, record);
  }
}
