import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { contentOf } from "../../protocol/plugin/parts.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { asText, headOf } from "../loop/text.js";
import { keptInSteps, LEAST_TURN_TOKENS, tokensOf, toTurns, withLatestFiles } from "../loop/window.js";
import type { ActiveRoute } from "./active-routes.js";
import type { RouterContext } from "./routes.js";

/** What a router knows of the conversation before this message. */
export type ConversationState = { active?: ActiveRoute; history?: Utterance[] };

/** `holder` is the stored name of the active route. */
type Saved = { v: number; holder: ActiveRoute; history: Utterance[] };

const FORMAT = 1;
const KEY = "route";
/** How much of the conversation is kept for an agent that takes it over: about 48 KB of text, or 50 turns. */
const KEPT_TOKENS = 16_000;
/** How many of the latest messages in a caller's history decide the active route. */
const READ_MESSAGES = 20;
const MAX_UTTERANCE = 4000;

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
  const active = config.sticky
    ? (saved?.holder ?? self.activeRoutes.find(ctx) ?? (await infer(history ?? [], ctx)))
    : undefined;
  // The stored route may since have been removed from the config.
  return { active: active && self.has(active.agent) ? active : undefined, history: history ?? saved?.history };
}

/** Infers the active route from a history that the caller supplied, by classifying the user's messages in order. */
async function infer(history: Utterance[], ctx: RouterContext): Promise<ActiveRoute | undefined> {
  let active: ActiveRoute | undefined;
  for (const { role, content } of history.slice(-READ_MESSAGES)) {
    const classification = role === "user" ? await ctx.self.read(content, active, ctx) : undefined;
    if (classification?.sure) active = classification.decision as ActiveRoute;
  }
  return active;
}

export async function remember(
  active: ActiveRoute,
  state: ConversationState,
  input: Json,
  output: Json,
  ctx: RouterContext,
): Promise<void> {
  // A replay stores nothing, and its record may be of a write under other limits.
  if (ctx.replaying) return;
  const turn: Utterance[] = [
    { role: "user", ...contentOf(input) },
    { role: "assistant", content: asText(output) },
  ];
  const turns = toTurns([...(state.history ?? []), ...turn].map(shortened));
  const sizes = turns.map((each) => Math.max(LEAST_TURN_TOKENS, tokensOf(each)));
  const history = withLatestFiles(turns.slice(-keptInSteps(sizes, KEPT_TOKENS))).flat() as Utterance[];
  await store(ctx).put(conversationSpace(ctx, ctx.name), KEY, { v: FORMAT, holder: active, history } satisfies Saved);
}

function shortened(said: Utterance): Utterance {
  return said.content.length > MAX_UTTERANCE
    ? { ...said, content: `${headOf(said.content, MAX_UTTERANCE - 6)} [cut]` }
    : said;
}

function store(ctx: RouterContext): Store {
  return ctx.service<Store>("store");
}
