import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { hasHandedOver, readHandoff } from "../../protocol/plugin/handoffs.js";
import { contentOf } from "../../protocol/plugin/parts.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { asText } from "../loop/text.js";
import type { ActiveRoute } from "./active-routes.js";
import { openingOf, questionFor } from "./clarify.js";
import type { Candidate } from "./decision.js";
import { readMessage } from "./mail/message.js";
import type { RouterContext } from "./routes.js";
import { readTranscript, type Transcript, withTurn } from "./transcript.js";

/** What a router knows of the conversation before this message. */
export type ConversationState = {
  active?: ActiveRoute;
  transcript?: Transcript;
  pending?: Pending;
};

/** A message that waits for the customer to choose among the desks that they were offered. */
export type Pending = { input: Json; offered: Candidate[] };

/** `holder` is the stored name of the active route, and `savedBy` names the call that wrote the record. */
type Saved = Transcript & { v: number; holder?: ActiveRoute; pending?: Pending; savedBy?: string };

const FORMAT = 1;
const KEY = "route";
/** How many of the latest messages in a caller's history decide the active route. */
const READ_MESSAGES = 20;

export async function recall(ctx: RouterContext): Promise<ConversationState> {
  const { history, conversation, config, self } = ctx;
  const record = conversation === undefined ? null : await store(ctx).get(conversationSpace(ctx, ctx.name), KEY);
  const saved = record?.value as Saved | undefined;
  if (saved && saved.v !== FORMAT) {
    throw new ConclaveError(
      "CONFLICT",
      `the conversation is stored in format ${saved.v}; this version reads ${FORMAT}`,
    );
  }
  const active = config.sticky ? (saved?.holder ?? (await routeInHistory(ctx))) : undefined;
  const pending = config.clarify ? (saved ? saved.pending : await askedIn(history ?? [], ctx)) : undefined;
  // The stored route may since have been removed from the config.
  return {
    active: active && self.has(active.agent) ? active : undefined,
    transcript: history ? { history } : saved,
    pending,
  };
}

/** The conversation before this message. */
export async function historyOf(
  { transcript }: ConversationState,
  ctx: RouterContext,
): Promise<Utterance[] | undefined> {
  return transcript && readTranscript(store(ctx), conversationSpace(ctx, ctx.name), transcript);
}

/** The route of a history that the caller supplied, unless people have had the conversation: it may have led to them. */
async function routeInHistory(ctx: RouterContext): Promise<ActiveRoute | undefined> {
  const active = ctx.self.activeRoutes.find(ctx) ?? (await infer(ctx.history ?? [], ctx));
  if (!active || ctx.conversation === undefined) return active;
  // The record of a format 1 run has no such read.
  const handoff = await readHandoff(store(ctx), ctx).catch((error) =>
    ctx.replaying ? undefined : Promise.reject(error),
  );
  return handoff ? undefined : active;
}

/** The question that a caller's history ends with, if the router would ask it of the message before. */
async function askedIn(history: Utterance[], ctx: RouterContext): Promise<Pending | undefined> {
  const [message, reply] = history.slice(-2);
  if (message?.role !== "user" || !reply?.content.startsWith(openingOf(ctx.config))) return undefined;
  const { offered } = await ctx.self.read(readMessage(message.content), undefined, ctx);
  if (!offered || questionFor(offered, ctx.config) !== reply.content.trim()) return undefined;
  return { input: message.parts ? { parts: message.parts } : message.content, offered };
}

/** Infers the active route from a history that the caller supplied, by classifying the user's messages in order. */
async function infer(history: Utterance[], ctx: RouterContext): Promise<ActiveRoute | undefined> {
  let active: ActiveRoute | undefined;
  for (const { role, content } of history.slice(-READ_MESSAGES)) {
    const classification = role === "user" ? await ctx.self.read(readMessage(content), active, ctx) : undefined;
    if (classification?.sure && !classification.offered) active = classification.decision as ActiveRoute;
  }
  return active;
}

export function turnOf(input: Json, output: Json): Utterance[] {
  return [
    { role: "user", ...contentOf(input) },
    { role: "assistant", content: asText(output) },
  ];
}

/** Stores the state with one more turn. A run that has paused has no turn yet, and adds it when it ends. */
export async function remember(state: ConversationState, turn: Utterance[], ctx: RouterContext): Promise<void> {
  // A replay stores nothing, and its record may be of a write under other limits.
  if (ctx.replaying) return;
  const [space, savedBy] = [conversationSpace(ctx, ctx.name), turn.length ? ctx.idempotencyKey : undefined];
  // An earlier attempt of the run may have read the state, and the conversation may have gone on since.
  const latest = ctx.resuming && !ctx.history ? ((await store(ctx).get(space, KEY))?.value as Saved) : undefined;
  if (latest && latest.savedBy === savedBy) return;
  const { history, pages } = await withTurn(store(ctx), space, latest ?? state.transcript ?? { history: [] }, turn);
  // The route that led to people, however deep in it their desk lies, must not lead there again after the release.
  const holder = hasHandedOver(await ctx.state.shared()) ? undefined : state.active;
  const saved: Saved = { v: FORMAT, holder, history, pages, pending: state.pending, savedBy };
  await store(ctx).put(space, KEY, saved);
}

function store(ctx: RouterContext): Store {
  return ctx.service<Store>("store");
}
