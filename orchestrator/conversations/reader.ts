import type { Space, Store } from "../../protocol/plugin/store.js";
import type { Wait } from "../../protocol/plugin/waits.js";
import { LISTED_RUNS, type Listed, MESSAGES, readListing, shorterListing } from "../runs/listings.js";
import { openingRun } from "../runs/opening.js";
import { asRun, RUNS, type RunRecord, readAll, type Subject, waitsOf } from "../runs/records.js";
import { type ConversationId, type ConversationMessage, exchangeOf, inOrder, messagesOf } from "./messages.js";

export const isIn = (record: Subject, { user, conversation }: Subject): boolean =>
  record.user === user && record.conversation === conversation;

/** Reads a conversation a step at a time: all of it at first, and then what is new. */
export class TranscriptReader {
  private readonly cursors = new Map<Listed, { listing: Space; after?: number }>();
  /** The runs that may still get a reply, each with the ids of its messages so far. */
  private readonly unfinished = new Map<string, Set<string>>();

  constructor(
    private readonly store: Store,
    private readonly id: ConversationId,
  ) {}

  async next(): Promise<ConversationMessage[]> {
    const [opening, known, started, added] = await Promise.all([
      this.cursors.size === 0 ? this.opening() : [],
      Promise.all([...this.unfinished.keys()].map((id) => this.store.get(RUNS, id))),
      this.newRecords<RunRecord>(LISTED_RUNS),
      this.newRecords<ConversationMessage & Subject>(MESSAGES),
    ]);
    // A deleted run's id may have been taken by somebody else.
    const runs = known.flatMap((stored) => (stored ? [asRun(stored)] : [])).filter((run) => isIn(run, this.id));
    const said = await Promise.all([...runs, ...started].map((run) => this.newMessagesOf(run)));
    return inOrder([
      ...opening,
      ...said.flat(),
      ...added.map(({ user: _user, conversation: _conversation, ...message }) => message),
    ]);
  }

  /** A conversation that a desk made for a run begins with that run's history and messages. */
  private async opening(): Promise<ConversationMessage[]> {
    const run = await openingRun(this.store, this.id.conversation);
    if (!run || run.user !== this.id.user) return [];
    const { id: runId, agent, history = [], startedAt: at } = run;
    const earlier = history.map(({ role, content, parts }, i) => ({
      id: `${runId}/history-${i}`,
      role,
      content: parts ? { parts } : content,
      at,
      agent,
    }));
    const waits = run.decided ? await readAll<Wait>(this.store, waitsOf(run.id)) : [];
    // The messages that answered its questions are in no conversation, so only its waits have them.
    return [...earlier, ...messagesOf(run).toSpliced(1, 0, ...waits.flatMap(exchangeOf))];
  }

  private async newMessagesOf(run: RunRecord): Promise<ConversationMessage[]> {
    const given = this.unfinished.get(run.id) ?? new Set();
    if (run.status === "done") this.unfinished.delete(run.id);
    else this.unfinished.set(run.id, given);
    const own = messagesOf(run);
    // A run's answers are read only when it has moved on, so that following a paused run costs one read.
    if (own.every(({ id }) => given.has(id))) return [];
    const waits = run.decided ? await readAll<Wait>(this.store, waitsOf(run.id)) : [];
    // A message that gave an answer has both that and the question in its own record.
    const answered = waits.filter(({ decision }) => decision?.message === undefined);
    const messages = own.toSpliced(1, 0, ...answered.flatMap(exchangeOf)).filter(({ id }) => !given.has(id));
    for (const { id } of messages) given.add(id);
    return messages;
  }

  private async newRecords<T extends Subject>(kind: Listed): Promise<T[]> {
    const cursor = this.cursors.get(kind) ?? { listing: await shorterListing(this.store, kind, this.id) };
    this.cursors.set(kind, cursor);
    const records: T[] = [];
    for await (const { value, revision } of readListing(this.store, kind, cursor.listing, { after: cursor.after })) {
      cursor.after = revision;
      if (isIn(value as T, this.id)) records.push(value as T);
    }
    return records;
  }
}
