import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import {
  HANDOFF_QUEUE,
  type HandoffMessage,
  type HandoffRecord,
  type QueuedHandoff,
  readHandoff,
  updateHandoff,
  withMessage,
} from "../../protocol/plugin/handoffs.js";
import { contentOf } from "../../protocol/plugin/parts.js";
import type { Store, Stored } from "../../protocol/plugin/store.js";
import { asRun, RUNS, scan } from "../runs/records.js";
import type { Conversations } from "./conversations.js";
import type { ConversationId, ConversationMessage } from "./messages.js";

/** A conversation that people have. Times are in milliseconds since the epoch. */
export type Handoff = ConversationId &
  Omit<HandoffRecord, "isOpen" | "messages"> & {
    last: HandoffMessage;
  };

export type HandoffPage = { handoffs: Handoff[]; total: number; next?: number };

export interface ListHandoffsOptions {
  desk?: string;
  user?: string;
  /** Only the conversations with one of these agents. */
  agents?: string[];
  /** 50 by default. */
  limit?: number;
  /** The `next` of the previous page. */
  after?: number | undefined;
}

export interface StaffReplyOptions {
  by?: string;
  /** A reply whose key the conversation has already is not added again. */
  key?: string;
}

export interface HandoffsDeps {
  store(): Promise<Store>;
  conversations: Pick<Conversations, "append">;
}

/** `app.handoffs`: the conversations that people have. Methods that take one throw NOT_FOUND for any other. */
export class Handoffs {
  readonly #deps: HandoffsDeps;

  constructor(deps: HandoffsDeps) {
    this.#deps = deps;
  }

  /** The queue, oldest first. */
  async list({ desk, user, agents, limit = 50, after = 0 }: ListHandoffsOptions = {}): Promise<HandoffPage> {
    const store = await this.#deps.store();
    const ahead: Stored[] = [];
    let total = 0;
    for await (const entry of scan(store, HANDOFF_QUEUE, { limit: 2000 })) {
      const queued = entry.value as QueuedHandoff;
      if (queued.user !== (user ?? queued.user) || queued.desk !== (desk ?? queued.desk)) continue;
      if (agents && !agents.includes(queued.agent)) continue;
      total++;
      if (entry.revision > after) ahead.push(entry);
    }
    const handoffs: Handoff[] = [];
    let next: number | undefined;
    // Only the page's records are read. An entry that a kill left behind has none, and another takes its place.
    while (ahead.length > 0 && handoffs.length < limit) {
      const entries = ahead.splice(0, limit - handoffs.length);
      const open = (await Promise.all(entries.map((entry) => describeIfOpen(store, entry)))).flatMap(
        (each) => each ?? [],
      );
      handoffs.push(...open);
      total -= entries.length - open.length;
      next = ahead.length > 0 ? entries.at(-1)?.revision : undefined;
    }
    return { handoffs, total, next };
  }

  /** Its transcript is `app.conversations.read(id)`. */
  async get(id: ConversationId): Promise<Handoff> {
    const store = await this.#deps.store();
    return describe(store, id, requireOpen(await readHandoff(store, id), id));
  }

  /** Adds a staff message to the transcript, and to what the conversation's agents are told later. */
  async reply(id: ConversationId, text: string, { by, key }: StaffReplyOptions = {}): Promise<ConversationMessage> {
    if (typeof text !== "string" || !text.trim()) throw new ConclaveError("INVALID_INPUT", "a reply needs some text");
    const store = await this.#deps.store();
    const { agent } = requireOpen(await readHandoff(store, id), id);
    const message = await this.#deps.conversations.append(id, { role: "staff", content: text, author: by, agent, key });
    const said = { role: "staff", content: message.content as string, at: message.at, author: by } as const;
    // The user has the reply even if a colleague has just released the conversation, so the agents must have it too.
    await updateHandoff(store, id, (record) => withMessage(record ?? requireOpen(record, id), message.id, said));
    return message;
  }

  /** Gives the conversation back to its agents. */
  async release(id: ConversationId): Promise<void> {
    const store = await this.#deps.store();
    const { runId } = await updateHandoff(store, id, (record) => ({ ...requireOpen(record, id), isOpen: false }));
    await store.delete(HANDOFF_QUEUE, runId);
  }
}

function notHandedOff({ conversation, user }: ConversationId): ConclaveError {
  const whose = user === undefined ? "with no user" : `of the user "${user}"`;
  return new ConclaveError("NOT_FOUND", `the queue has no conversation "${conversation}" ${whose}`);
}

function requireOpen(record: HandoffRecord | undefined, id: ConversationId): HandoffRecord {
  if (record?.isOpen) return record;
  throw notHandedOff(id);
}

async function describeIfOpen(store: Store, { key, value }: Stored): Promise<Handoff | undefined> {
  const record = await readHandoff(store, value as QueuedHandoff);
  return record?.isOpen && record.runId === key ? describe(store, value as QueuedHandoff, record) : undefined;
}

async function describe(store: Store, { conversation, user }: ConversationId, record: HandoffRecord): Promise<Handoff> {
  const { isOpen: _isOpen, messages, ...handoff } = record;
  const stored = await store.get(RUNS, record.runId);
  const run = stored ? asRun(stored) : undefined;
  const opening = { id: "", role: "user", content: contentOf(run?.input ?? "").content, at: record.since } as const;
  const { id: _id, ...last } = messages.findLast(({ at }) => at >= record.since) ?? opening;
  return { conversation, user, ...handoff, ...(!record.reason && causeOf(run?.result?.details, record.desk)), last };
}

/** Why a router sent the conversation to the desk, from the details of the run in which it did. */
function causeOf(details: Json | undefined, desk: string): Pick<Handoff, "from" | "reason"> | undefined {
  if (!isJsonObject(details)) return undefined;
  if (details.agent !== desk) return causeOf(details.inner, desk);
  const { by, label, handoffs, failed } = details as JsonObject & {
    handoffs?: { from: string; note?: string }[];
    failed?: { agent: string; error: { message: string } };
  };
  if (failed) return { from: failed.agent, reason: `"${failed.agent}" failed: ${failed.error.message}` };
  const last = handoffs?.at(-1);
  if (last) return { from: last.from, reason: last.note ?? `"${last.from}" handed it over` };
  return { reason: by === "fallback" ? "no route fits the message" : `routed as "${label ?? desk}" (${by})` };
}
