import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { conversationSpace, type Store } from "../../protocol/plugin/store.js";
import { asText, headOf } from "../loop/text.js";
import type { Holder, RouterContext } from "./routes.js";

/** What a router knows of the conversation before this message. */
export type Talk = { holder?: Holder; history?: Utterance[] };

type Saved = { v: number; holder: Holder; history: Utterance[] };

const FORMAT = 1;
const KEY = "route";
/** Ten turns are kept for an agent that takes the conversation over. */
const KEPT = 20;
const MAX_UTTERANCE = 4000;

export async function recall(ctx: RouterContext): Promise<Talk> {
  const { history, conversation, config, self } = ctx;
  const record = conversation === undefined ? null : await store(ctx).get(conversationSpace(ctx, ctx.name), KEY);
  const saved = record?.value as Saved | undefined;
  if (saved && saved.v !== FORMAT) {
    throw new ConclaveError(
      "CONFLICT",
      `the conversation is stored in format ${saved.v}; this version reads ${FORMAT}`,
    );
  }
  const holder = config.sticky
    ? (saved?.holder ?? self.holders.find(ctx) ?? (await infer(history ?? [], ctx)))
    : undefined;
  // The route may have left the config since.
  return { holder: holder && self.has(holder.agent) ? holder : undefined, history: history ?? saved?.history };
}

/** A caller that keeps the conversation itself sends its history, whose messages suggest who had the last turn. */
async function infer(history: Utterance[], ctx: RouterContext): Promise<Holder | undefined> {
  let holder: Holder | undefined;
  for (const { role, content } of history.slice(-KEPT)) {
    const reading = role === "user" ? await ctx.self.read(content, holder, ctx) : undefined;
    if (reading?.sure) holder = reading.decision as Holder;
  }
  return holder;
}

export async function remember(
  holder: Holder,
  talk: Talk,
  text: string,
  output: Json,
  ctx: RouterContext,
): Promise<void> {
  const turn: Utterance[] = [
    { role: "user", content: text },
    { role: "assistant", content: asText(output) },
  ];
  const history = [...(talk.history ?? []), ...turn].slice(-KEPT).map(({ role, content }) => {
    return { role, content: content.length > MAX_UTTERANCE ? `${headOf(content, MAX_UTTERANCE - 6)} [cut]` : content };
  });
  await store(ctx).put(conversationSpace(ctx, ctx.name), KEY, { v: FORMAT, holder, history } satisfies Saved);
}

function store(ctx: RouterContext): Store {
  return ctx.service<Store>("store");
}
