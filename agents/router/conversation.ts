import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { asText, headOf } from "../loop/text.js";
import type { ActiveRoute } from "./active-routes.js";
import type { RouterContext } from "./routes.js";

/** What a router knows of the conversation before this message. */
export type ConversationState = { active?: ActiveRoute; history?: Utterance[] };

/** `holder` is the stored name of the active route. */
type Saved = { v: number; holder: ActiveRoute; history: Utterance[] };

const FORMAT = 1;
const KEY = "route";
/** Ten turns are kept for an agent that takes the conversation over. */
const KEPT_MESSAGES = 20;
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
  for (const { role, content } of history.slice(-KEPT_MESSAGES)) {
    const classification = role === "user" ? await ctx.self.read(content, active, ctx) : undefined;
    if (classification?.sure) active = classification.decision as ActiveRoute;
  }
  return active;
}

export async function remember(
  active: ActiveRoute,
  state: ConversationState,
  text: string,
  output: Json,
  ctx: RouterContext,
): Promise<void> {
  const turn: Utterance[] = [
    { role: "user", content: text },
    { role: "assistant", content: asText(output) },
  ];
  const history = [...(state.history ?? []), ...turn].slice(-KEPT_MESSAGES).map(({ role, content }) => {
    return { role, content: content.length > MAX_UTTERANCE ? `${headOf(content, MAX_UTTERANCE - 6)} [cut]` : content };
  });
  await store(ctx).put(conversationSpace(ctx, ctx.name), KEY, { v: FORMAT, holder: active, history } satisfies Saved);
}

function store(ctx: RouterContext): Store {
  return ctx.service<Store>("store");
}
