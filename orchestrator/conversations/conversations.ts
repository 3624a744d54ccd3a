import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { now } from "../../protocol/call/clock.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Store } from "../../protocol/plugin/store.js";
import { backoff } from "../../protocol/util/backoff.js";
import { digest } from "../dispatch/journal/keys.js";
import { deleteConversation, type ForgetDeps } from "../runs/forget.js";
import { LISTED_RUNS, MESSAGES, readListing, shorterListing } from "../runs/listings.js";
import type { Mask } from "../runs/mask.js";
import { asRun, type RunRecord } from "../runs/records.js";
import type { RunIndex } from "../runs/run-index.js";
import { type ConversationId, type ConversationMessage, messagesOf, type NewMessage } from "./messages.js";
import { isIn, TranscriptReader } from "./reader.js";
import { type StopDeps, stopConversation } from "./stop.js";

/** Milliseconds between a follower's reads of the store. The pause grows while nothing is said. */
const POLL = { first: 50, longest: 1000 };

export interface ListConversationsOptions {
  user?: string;
  /** Only the conversations whose latest run went to one of these agents. */
  agents?: string[];
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: number | undefined;
}

/** A conversation, with the messages of its latest run. */
export type ConversationSummary = ConversationId & { updatedAt: number; latest: ConversationMessage[] };

export interface FollowOptions {
  /** The id of the last message that the follower has. By default, it gets the whole conversation first. */
  after?: string | undefined;
  signal?: AbortSignal;
}

export interface ConversationsDeps extends StopDeps, ForgetDeps {
  mask: Mask;
  index: Pick<RunIndex, "candidates">;
  isClosed(): boolean;
}

/** `app.conversations`. A transcript is read from the records of its runs, so keeping it costs a run nothing. */
export class Conversations {
  readonly #deps: ConversationsDeps;

  constructor(deps: ConversationsDeps) {
    this.#deps = deps;
  }

  /** Those with the latest runs first. */
  async list(options: ListConversationsOptions = {}): Promise<{ conversations: ConversationSummary[]; next?: number }> {
    const { user, agents, limit = 50, after } = options;
    const store = await this.#deps.store();
    const conversations: ConversationSummary[] = [];
    const latestRuns = new Map<string, string | undefined>();
    for await (const stored of this.#deps.index.candidates({ user, inConversation: true }, after)) {
      const run = asRun(stored);
      const { conversation } = run;
      if (conversation === undefined || run.user !== (user ?? run.user)) continue;
      if (agents && !agents.includes(run.agent)) continue;
      const id = { conversation, user: run.user };
      const key = JSON.stringify(id);
      // A conversation is listed where its latest run is, so that it appears on one page only.
      if (!latestRuns.has(key)) latestRuns.set(key, (await latestRun(store, id))?.id);
      if (latestRuns.get(key) !== run.id) continue;
      conversations.push({ ...id, updatedAt: run.endedAt ?? run.startedAt, latest: messagesOf(run) });
      if (conversations.length >= limit) return { conversations, next: stored.revision };
    }
    return { conversations };
  }

  /** The messages, oldest first. A conversation that does not exist has none. */
  async read(id: ConversationId): Promise<ConversationMessage[]> {
    return new TranscriptReader(await this.#deps.store(), checked(id)).next();
  }

  /** Adds a message that no run holds, such as a staff member's. It does not enter any agent's memory. */
  async append(id: ConversationId, { key, role, content, author, runId, agent }: NewMessage) {
    const { config, mask } = this.#deps;
    const owner = checked(id);
    const message: ConversationMessage = {
      id: key === undefined ? randomUUID() : digest(JSON.stringify([owner, key])),
      ...{ role, author, runId, agent, at: now() },
      content: await mask(copyJson(content, "INVALID_INPUT", config.limits.payload)),
    };
    const store = await this.#deps.store();
    const ifAbsent = { ifRevision: 0 };
    const [revision] = await Promise.all([
      store.put(MESSAGES.space, message.id, { ...message, ...owner }, ifAbsent),
      ...MESSAGES.listingsOf(owner).map((listing) => store.put(listing, message.id, null, ifAbsent)),
      // Runs are dated in whole milliseconds, so one that follows at once would seem to have come first.
      sleep(2),
    ]);
    const earlier = revision === null ? await store.get(MESSAGES.space, message.id) : undefined;
    if (!earlier) return message;
    const {
      user: _user,
      conversation: _conversation,
      ...first
    } = earlier.value as ConversationMessage & ConversationId;
    if (isDeepStrictEqual(first.content, message.content)) return first;
    throw new ConclaveError("CONFLICT", `the key "${key}" was already used for a different message`);
  }

  /** Gives each message within a second of its being stored by any process, until the signal aborts or the app closes. */
  async *follow(id: ConversationId, { after, signal }: FollowOptions = {}): AsyncGenerator<ConversationMessage> {
    const reader = new TranscriptReader(await this.#deps.store(), checked(id));
    const earlier = await reader.next();
    yield* earlier.slice(earlier.findIndex((message) => message.id === after) + 1);
    for (let quiet = 0; ; quiet++) {
      await sleep(backoff(quiet, POLL), undefined, { signal }).catch(() => {});
      if (signal?.aborted || this.#deps.isClosed()) return;
      const messages = await reader.next();
      if (messages.length > 0) quiet = -1;
      yield* messages;
    }
  }

  /** Cancels its recorded runs. Throws a retryable CONFLICT while one is carrying out what staff have approved. */
  async stop(id: ConversationId): Promise<void> {
    await stopConversation(this.#deps, checked(id));
  }

  /** Does `stop`, and deletes its runs, messages and memories. What staff decided stays in `app.runs.decisions`. */
  async delete(id: ConversationId): Promise<void> {
    await this.stop(id);
    await deleteConversation(this.#deps, checked(id));
  }
}

function checked({ conversation, user }: ConversationId): ConversationId {
  if (typeof conversation === "string" && conversation && user !== "") return { conversation, user };
  throw new ConclaveError("INVALID_INPUT", "name the conversation as { conversation, user }; neither may be empty");
}

async function latestRun(store: Store, id: ConversationId): Promise<RunRecord | undefined> {
  const listing = await shorterListing(store, LISTED_RUNS, id);
  for await (const stored of readListing(store, LISTED_RUNS, listing, { newestFirst: true })) {
    if (isIn(asRun(stored), id)) return asRun(stored);
  }
  return undefined;
}
