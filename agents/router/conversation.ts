import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { readHandoff } from "../../protocol/plugin/handoffs.js";
import { contentOf } from "../../protocol/plugin/parts.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { asText, headOf } from "../loop/text.js";
import { keptInSteps, LEAST_TURN_TOKENS, tokensOf, toTurns, withLatestFiles } from "../loop/window.js";
import type { ActiveRoute } from "./active-routes.js";
import { openingOf, questionFor } from "./clarify.js";
import type { Candidate } from "./decision.js";
import { readMessage } from "./mail/message.js";
import type { RouterContext } from "./routes.js";

/** What a router knows of the conversation before this message. */
export type ConversationState = { active?: ActiveRoute; history?: Utterance[]; pending?: Pending };

/** A message that waits for the customer to choose among the desks that they were offered. */
export type Pending = { input: Json; offered: Candidate[] };

/** `holder` is the stored name of the active route, and `runId` is the run that saved it. */
type Saved = { v: number; holder?: ActiveRoute; runId?: string; history: Utterance[]; pending?: Pending };

const FORMAT = 1;
const KEY = "route";
/** How much of the conversation is kept for an agent that takes it over: about 48 KB of text, or 50 turns. */
const KEPT_TOKENS = 16_000;
/** How many of the latest messages in a caller's history decide the active route. */
const READ_MESSAGES = 20;
const MAX_UTTERANCE = 4000;

export async function recall(ctx: RouterContext): Promise<ConversationState> {
  const { history, conversation, config, self } = ctx;
  const [record, handoff] =
    conversation === undefined
      ? []
      : await Promise.all([store(ctx).get(conversationSpace(ctx, ctx.name), KEY), readHandoff(store(ctx), ctx)]);
  const saved = record?.value as Saved | undefined;
  if (saved && saved.v !== FORMAT) {
    throw new ConclaveError(
      "CONFLICT",
      `the conversation is stored in format ${saved.v}; this version reads ${FORMAT}`,
    );
  }
  // The route that led to people, however deep in it their desk lies, must not lead there again after the release.
  const ledToPeople = handoff && (!saved?.holder || saved.runId === handoff.runId);
  const active =
    config.sticky && !ledToPeople
      ? (saved?.holder ?? self.activeRoutes.find(ctx) ?? (await infer(history ?? [], ctx)))
      : undefined;
  const pending = config.clarify ? (saved ? saved.pending : await askedIn(history ?? [], ctx)) : undefined;
  // The stored route may since have been removed from the config.
  return { active: active && self.has(active.agent) ? active : undefined, history: history ?? saved?.history, pending };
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

export async function remember(state: ConversationState, input: Json, output: Json, ctx: RouterContext): Promise<void> {
  // A replay stores nothing, and its record may be of a write under other limits.
  if (ctx.replaying) return;
  const turn: Utterance[] = [
    { role: "user", ...contentOf(input) },
    { role: "assistant", content: asText(output) },
  ];
  const turns = toTurns([...(state.history ?? []), ...turn].map(shortened));
  const sizes = turns.map((each) => Math.max(LEAST_TURN_TOKENS, tokensOf(each)));
  const history = withLatestFiles(turns.slice(-keptInSteps(sizes, KEPT_TOKENS))).flat() as Utterance[];
  const { active, pending } = state;
  const saved: Saved = {
    v: FORMAT,
    runId: ctx.runId,
    history,
    ...(active && { holder: active }),
    ...(pending && { pending }),
  };
  await store(ctx).put(conversationSpace(ctx, ctx.name), KEY, saved);
}

function shortened(said: Utterance): Utterance {
  return said.content.length > MAX_UTTERANCE
    ? { ...said, content: `${headOf(said.content, MAX_UTTERANCE - 6)} [cut]` }
    : said;
}

function store(ctx: RouterContext): Store {
  return ctx.service<Store>("store");
}
