import { createHash } from "node:crypto";
import { z } from "zod";
import type { Context } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { conversationSpace, type Store, userSpace } from "../../protocol/plugin/store.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { requestVectors } from "../embeddings/request.js";
import { splitter } from "../search/split.js";

type RecallContext = Context<{ model?: string; limit: number }>;
type Memory = { text: string; score: number };

const EMBED_BATCH = 32;

const passagesOf = splitter(2000);

async function embed(texts: string[], ctx: RecallContext): Promise<number[][]> {
  return ctx.config.model ? requestVectors(ctx.config.model, texts, ctx) : [];
}

async function remember(passages: string[], ctx: RecallContext): Promise<void> {
  const store = ctx.service<Store>("store");
  const space = conversationSpace(ctx, ctx.name);
  for (let start = 0; start < passages.length; start += EMBED_BATCH) {
    const texts = passages.slice(start, start + EMBED_BATCH);
    const vectors = await embed(texts, ctx);
    ctx.signal.throwIfAborted();
    // The key comes from the text, so that a repeated or resumed call stores it once.
    const keyOf = (text: string): string => createHash("sha256").update(text).digest("base64url");
    await Promise.all(
      texts.map((text, index) => store.put(space, keyOf(text), text, { text, vector: vectors[index] })),
    );
  }
}

async function search(text: string, ctx: RecallContext): Promise<Memory[]> {
  const [opening] = passagesOf(text);
  if (!opening) return [];
  const [vector] = await embed([opening], ctx);
  // Runs with no user may belong to different people, so they share memories only within a conversation.
  const space = ctx.user ? userSpace(ctx.user) : conversationSpace(ctx);
  const ownSegment = conversationSpace(ctx).length;
  // Repeats and other plugins' records can fill a page of results, so widen it until it has enough.
  for (let limit = 4 * ctx.config.limit; ; limit *= 4) {
    const found = await ctx.service<Store>("store").search(space, { text, vector, limit });
    const memories = new Map<string, Memory>();
    for (const { space, value, score } of found) {
      if (space[ownSegment] !== ctx.name || typeof value !== "string" || memories.has(value)) continue;
      memories.set(value, { text: value, score });
    }
    if (memories.size >= ctx.config.limit || found.length < limit) {
      return [...memories.values()].slice(0, ctx.config.limit);
    }
  }
}

export default definePlugin({
  description: "Long-term memory of this user: remember a fact, or search what was remembered",
  defaults: { idempotent: true },
  config: (scope) => z.strictObject({ model: pluginName(scope).optional(), limit: z.int().min(1).default(5) }),
  input: z.object({
    op: z.enum(["search", "remember"]),
    text: z.string().describe("What to look for, or the fact to keep"),
  }),
  async execute({ op, text }, ctx) {
    const hasOwner = Boolean(ctx.user || ctx.conversation);
    if (op === "search") return { memories: hasOwner ? await search(text, ctx) : [] };
    const passages = hasOwner ? passagesOf(text) : [];
    await remember(passages, ctx);
    return { remembered: passages.length > 0 };
  },
});
