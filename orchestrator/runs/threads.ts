import type { Run } from "../../protocol/call/run.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Result, Utterance } from "../../protocol/plugin/context.js";
import { conversationOfRun, readHandoff } from "../../protocol/plugin/handoffs.js";
import { isMultipart, type Multipart, textOf } from "../../protocol/plugin/parts.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { digest } from "../dispatch/journal/keys.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import { type Mask, maskHistory } from "./mask.js";
import { noteSpeaker } from "./memories.js";
import type { StartOptions } from "./options.js";

/** Where a chat stands: its thread and the one before its last message, each with the desk's reply if that was its first. */
type Head = { thread: string; reply?: string; previous?: string; previousReply?: string };

const HEAD = "thread";
/** Text that may be the id of a conversation that a desk has made. A client may have chosen the run's id. */
const REFERENCE = new RegExp(`\\b${conversationOfRun("")}[\\w.:/@+=-]*[\\w=-]`, "g");
/** Each reference costs a read of the store, so only a history's last few are tried. */
const MAX_REFERENCES = 20;

const referencesIn = (text: string): string[] => text.match(REFERENCE) ?? [];

const isUsers = ({ role }: Utterance): boolean => role === "user";

/** Names a chat whose client names no conversation, by what its user has said so far. */
const threadOf = (agent: string, history: Utterance[]): string => digestOf(agent, history.filter(isUsers));

/**
 * Names the chat in which a question waits. With no user, the replies before the latest message count too, since a run
 * that was given a stranger's history must not go on for this customer.
 */
export function questionThread({ user }: Run, agent: string, history: Utterance[]): string {
  if (user !== undefined) return threadOf(agent, history);
  return digestOf(agent, history.slice(0, history.findLastIndex(isUsers) + 1));
}

const digestOf = (agent: string, messages: Utterance[]): string =>
  digest(JSON.stringify([agent, messages.map(markOf)]));

/** What stays the same in a message when its client sends it again, as JSON may be spaced in another way. */
function markOf({ content, parts }: Utterance): string {
  if (parts) return parts.map((part) => (part.type === "text" ? part.text : (part.data ?? part.url))).join("\n");
  return /^\s*[{[]/.test(content) ? content.replace(/\s/g, "") : content;
}

/** A masked history, followed by the newest input as the next message's history will have it. */
export async function withInput(history: Utterance[], input: unknown, mask: Mask): Promise<Utterance[]> {
  const json = copyJson(input, "INVALID_INPUT", Infinity);
  const said: Utterance = isMultipart(json)
    ? { role: "user", content: "", parts: (json as Multipart).parts }
    : { role: "user", content: typeof json === "string" ? json : JSON.stringify(json) };
  return [...history, ...(await maskHistory([said], mask))];
}

export function wordsOf(input: unknown): string | undefined {
  return typeof input === "string" ? input : isMultipart(input as Json) ? textOf(input as never) : undefined;
}

/**
 * Keeps a chat that names no conversation in the one that a desk made for it. Strangers may write the same words, so a
 * chat with no user is recognised only by the conversation's reference in its history.
 */
export class Threads {
  constructor(private readonly deps: { config: ActiveConfig; store(): Promise<Store>; mask: Mask }) {}

  /** Calls `start` with the run, which it puts in its chat's conversation if that has one. */
  async follow(run: Run, input: unknown, options: StartOptions, start: (run: Run) => Promise<Result>): Promise<Result> {
    const { config, mask } = this.deps;
    const { agent = config.entry, history = [] } = options;
    const store = await this.deps.store();
    const thread = async () => threadOf(agent, await withInput(history, input, mask));
    const conversation = history.length ? await advance(store, run, agent, history, thread) : undefined;
    if (conversation !== undefined) return start({ ...run, conversation });

    const result = await start(run);
    // If the message answered a question, the run that asked is the one that may have reached a desk.
    const own = { user: run.user, conversation: conversationOfRun(result.runId) };
    if (!(await readHandoff(store, own))) return result;
    if (own.user !== undefined) await noteSpeaker(store, own.user, own.conversation);
    const head: Head = {
      thread: await thread(),
      ...(result.ok && typeof result.output === "string" && { reply: await mask(result.output) }),
    };
    const isFirst = (await store.put(conversationSpace(own), HEAD, head, { ifRevision: 0 })) !== null;
    const hasReference = referencesIn(head.reply ?? "").includes(own.conversation);
    if (isFirst && !hasReference && own.user !== undefined) {
      await store.put(threadsOf(run), head.thread, own.conversation);
    }
    return result;
  }
}

/** Lists by their threads a user's conversations whose chats have no reference. Each conversation's `Head` has the last word. */
const threadsOf = ({ user }: Run) => conversationSpace({ user }, "#threads");

/** Finds the conversation that a history belongs to, and moves it on to the next thread. */
async function advance(store: Store, run: Run, agent: string, history: Utterance[], nextThread: () => Promise<string>) {
  const references = new Set(history.flatMap(({ role, content }) => (role === "user" ? [] : referencesIn(content))));
  if (run.user === undefined && references.size === 0) return undefined;
  const thread = threadOf(agent, history);
  // The staff's replies may follow the desk's.
  const replies = history.slice(history.findLastIndex(isUsers) + 1);

  /** Returns undefined if the chat is not this conversation's, and otherwise the thread that no longer leads there. */
  const move = async (conversation: string): Promise<{ left?: string } | undefined> => {
    const space = conversationSpace({ user: run.user, conversation });
    const stored = await store.get(space, HEAD);
    if (!stored) return undefined;
    const [head, next] = [stored.value as Head, await nextThread()];
    // The client is sending its last message again.
    if (head.thread === next) return {};
    const isEdit = head.previous === thread;
    if (!isEdit && head.thread !== thread) return undefined;
    const [reply, left] = isEdit ? [head.previousReply, head.thread] : [head.reply, head.previous];
    // The same words may have got an agent's answer in another chat.
    if (reply && !replies.some(({ content }) => content.includes(reply.trim()))) return undefined;
    const moved: Head = { thread: next, previous: thread, ...(reply && { previousReply: reply }) };
    return (await store.put(space, HEAD, moved, { ifRevision: stored.revision })) === null ? undefined : { left };
  };

  for (const reference of [...references].slice(-MAX_REFERENCES).reverse()) {
    if (await move(reference)) return reference;
  }
  if (run.user === undefined) return undefined;

  const conversation = (await store.get(threadsOf(run), thread))?.value as string | undefined;
  const moved = conversation !== undefined && (await move(conversation));
  if (!moved) return undefined;
  await store.put(threadsOf(run), await nextThread(), conversation);
  const stale = moved.left && (await store.get(threadsOf(run), moved.left));
  if (stale && stale.value === conversation) await store.delete(threadsOf(run), stale.key);
  return conversation;
}
