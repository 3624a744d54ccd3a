import type { JsonObject } from "../json.js";
import { conversationSpace, type Space, type Store } from "./store.js";

/** What the user or a member of staff said while people had the conversation. */
export type HandoffMessage = { role: "user" | "staff"; content: string; at: number; author?: string };

/** A conversation's latest handoff to people. While it is open, the core sends the user's messages to `desk`. */
export type HandoffRecord = {
  isOpen: boolean;
  /** The agent that the user was talking to. */
  agent: string;
  desk: string;
  /** The run that handed the conversation over. */
  runId: string;
  since: number;
  from?: string;
  reason?: string;
  waitingSince?: number;
  /** The latest messages, those of earlier handoffs included. */
  messages: (HandoffMessage & { id: string })[];
};

type Owner = { user?: string; conversation?: string };
type Records = Pick<Store, "get" | "put">;

export type QueuedHandoff = { conversation: string; user?: string; agent: string; desk: string };

/** Lists the open handoffs by their `runId`, each as a `QueuedHandoff`. Their records have the last word. */
export const HANDOFF_QUEUE: Space = ["handoffs"];

const OF_RUN = "run-";

/** The conversation that a desk makes for a run that has none. */
export const conversationOfRun = (runId: string): string => OF_RUN + runId;

/** The run that a conversation is named after, if it has such a name. */
export function runOfConversation(conversation: string): string | undefined {
  return conversation.startsWith(OF_RUN) ? conversation.slice(OF_RUN.length) : undefined;
}

const KEY = "handoff";
/** Every later prompt in the conversation holds these messages, so they are bounded. The transcript has them whole. */
const KEPT = { messages: 40, length: 2000 };

export async function readHandoff(store: Records, owner: Owner): Promise<HandoffRecord | undefined> {
  return (await store.get(conversationSpace(owner), KEY))?.value as HandoffRecord | undefined;
}

/** The key in `ctx.state` under which a desk notes that this run has handed the conversation over. */
export const HANDED_OVER = "handedOver";

export function hasHandedOver(shared: Record<string, JsonObject>): boolean {
  return Object.values(shared).some((own) => own[HANDED_OVER] === true);
}

/** The user and several members of staff may write at once, so `change` is applied again until its write holds. */
export async function updateHandoff(
  store: Records,
  owner: Owner,
  change: (record: HandoffRecord | undefined) => HandoffRecord | Promise<HandoffRecord>,
): Promise<HandoffRecord> {
  for (const space = conversationSpace(owner); ; ) {
    const stored = await store.get(space, KEY);
    const record = await change(stored?.value as HandoffRecord | undefined);
    if ((await store.put(space, KEY, record, { ifRevision: stored?.revision ?? 0 })) !== null) return record;
  }
}

/** Removes a run's words from its conversation's handoff. People keep the conversation until they release it. */
export async function withdrawFromHandoff(store: Records, owner: Owner, runId: string): Promise<void> {
  for (const space = conversationSpace(owner); ; ) {
    const stored = await store.get(space, KEY);
    if (!stored) return;
    const record = stored.value as HandoffRecord;
    const messages = record.messages.filter(({ id }) => id !== runId);
    const reason = record.runId === runId ? undefined : record.reason;
    if (messages.length === record.messages.length && reason === record.reason) return;
    const rest: HandoffRecord = { ...record, messages, reason };
    if ((await store.put(space, KEY, rest, { ifRevision: stored.revision })) !== null) return;
  }
}

/** Adds a message, unless the record has its id already. */
export function withMessage(record: HandoffRecord, id: string, message: HandoffMessage): HandoffRecord {
  if (record.messages.some((each) => each.id === id)) return record;
  const { role, content, at } = message;
  const kept = { ...message, id, content: content.slice(0, KEPT.length).replace(/\p{Surrogate}$/u, "") };
  return {
    ...record,
    waitingSince: role === "user" ? (record.waitingSince ?? at) : undefined,
    messages: [...record.messages, kept].slice(-KEPT.messages),
  };
}
