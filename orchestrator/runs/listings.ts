import type { ListOptions, Space, Store, Stored } from "../../protocol/plugin/store.js";
import { forEachIn, indexesOf, RUNS, type Subject, scan } from "./records.js";

/** Records that belong to a user and a conversation, and are listed under each. */
export type Listed = { space: Space; listingsOf(subject: Subject): Space[] };

export const LISTED_RUNS: Listed = { space: RUNS, listingsOf: indexesOf };

/** The messages that were added to conversations. The other messages are read from the records of runs. */
export const MESSAGES: Listed = {
  space: ["messages"],
  listingsOf: (subject) => indexesOf(subject).map(([, ...below]) => ["messages-of", ...below]),
};

/** A listing with fewer entries than this counts as short. */
const SHORT = { user: 8, conversation: 128 };
const PAGE = 32;

/** Many users may share a conversation id, and a user may have many conversations, so a listing that is short is read. */
export async function shorterListing(store: Store, { listingsOf }: Listed, subject: Subject): Promise<Space> {
  const [first, second] = listingsOf(subject) as [Space, Space?];
  const isShort = async (listing: Space, limit: number) => (await store.list(listing, { limit })).length < limit;
  if (!second || (await isShort(first, SHORT.user))) return first;
  return (await isShort(second, SHORT.conversation)) ? second : first;
}

/** The records that a listing names, each with the revision of its entry there. The caller checks whose they are. */
export async function* readListing(
  store: Store,
  { space }: Listed,
  listing: Space,
  options: Omit<ListOptions, "limit"> = {},
): AsyncGenerator<Stored> {
  for (let [after, limit] = [options.after, 4]; ; limit = Math.min(4 * limit, PAGE)) {
    const entries = await store.list(listing, { ...options, after, limit });
    const records = await Promise.all(entries.map(({ key }) => store.get(space, key)));
    for (const [at, { revision }] of entries.entries()) if (records[at]) yield { ...records[at], revision };
    if (entries.length < limit) return;
    after = entries.at(-1)?.revision;
  }
}

/** The record goes first, so that it is never left where no listing leads to it. */
async function deleteMessage(store: Store, { key, value }: Stored): Promise<void> {
  await store.delete(MESSAGES.space, key);
  await Promise.all(MESSAGES.listingsOf(value as Subject).map((listing) => store.delete(listing, key)));
}

export async function forgetMessages(store: Store, subject: Subject, belongs: (to: Subject) => boolean): Promise<void> {
  const listing = await shorterListing(store, MESSAGES, subject);
  await forEachIn(store, listing, async ({ key }) => {
    const stored = await store.get(MESSAGES.space, key);
    if (!stored) await store.delete(listing, key);
    else if (belongs(stored.value as Subject)) await deleteMessage(store, stored);
  });
}

export async function expireMessages(store: Store, cutoff: number): Promise<void> {
  for await (const stored of scan(store, MESSAGES.space, { limit: PAGE })) {
    if ((stored.value as { at: number }).at > cutoff) return;
    await deleteMessage(store, stored);
  }
}
