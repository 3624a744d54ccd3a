import { createHash } from "node:crypto";
import { z } from "zod";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { Chunk, Context } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { period, size } from "../../protocol/settings/schemas.js";
import { Scope, scopeKey } from "./scope.js";

const Settings = z.strictObject({
  ttl: period.default(300_000),
  maxEntries: z.int().positive().default(1000),
  maxSize: size.default(32 * 2 ** 20),
  scope: Scope.default("conversation"),
});

type CachedAnswer = { output: Json; details: JsonObject; chunks: Chunk[] };

/** The cached answers, in order of last use. They are kept as JSON text, so that their size is known. */
class AnswerCache {
  /** The calls in flight, which an identical call waits for. These promises never reject. */
  readonly pending = new Map<string, Promise<unknown>>();
  private readonly entries = new Map<string, { json: string; bytes: number; expires: number }>();
  private bytes = 0;

  constructor(private readonly settings: z.output<typeof Settings>) {}

  get(key: string): CachedAnswer | undefined {
    const entry = this.entries.get(key);
    if (!entry || entry.expires <= performance.now()) return undefined;
    this.entries.delete(key);
    this.entries.set(key, entry);
    return JSON.parse(entry.json) as CachedAnswer;
  }

  set(key: string, answer: CachedAnswer): void {
    const { ttl, maxEntries, maxSize } = this.settings;
    const json = JSON.stringify(answer);
    const bytes = Buffer.byteLength(json);
    this.delete(key);
    if (bytes > maxSize) return;
    this.entries.set(key, { json, bytes, expires: performance.now() + ttl });
    this.bytes += bytes;
    for (const oldest of this.entries.keys()) {
      if (this.entries.size <= maxEntries && this.bytes <= maxSize) break;
      this.delete(oldest);
    }
  }

  private delete(key: string): void {
    this.bytes -= this.entries.get(key)?.bytes ?? 0;
    this.entries.delete(key);
  }
}

export default definePlugin({
  description: "Answers a repeated call from memory",
  config: Settings,
  setup(ctx) {
    // The cache is replaced and not emptied, so that calls in flight write their stale answers to the old one.
    const self = { answers: new AnswerCache(ctx.config) };
    const reset = () => {
      self.answers = new AnswerCache(ctx.config);
    };
    ctx.on("data.forgotten", reset);
    ctx.on("plugins.changed", reset);
    return self;
  },
  async execute(input, ctx) {
    if (ctx.replaying) return ctx.next(input);
    // Conversations with no user may belong to different people.
    const scope = ctx.config.scope === "user" && ctx.user === undefined ? "conversation" : ctx.config.scope;
    const key = createHash("sha256")
      .update(JSON.stringify([scopeKey(ctx, scope), ctx.streaming, ctx.history, input]))
      .digest("base64");
    const twin = ctx.self.answers.pending.get(key);
    if (twin && !(await isRecursive(ctx))) await twin;

    const { answers } = ctx.self;
    const known = answers.get(key);
    if (known) {
      for (const chunk of known.chunks) await ctx.write(chunk);
      ctx.setDetails({ ...known.details, cached: true });
      return known.output;
    }
    const asking = ask(input, ctx).then((answer) => {
      answers.set(key, answer);
      return answer.output;
    });
    const done = () => answers.pending.delete(key);
    answers.pending.set(key, asking.then(done, done));
    return asking;
  },
});

/** Detects recursion: a call must not wait for an identical call that is waiting for it. */
async function isRecursive(ctx: Context): Promise<boolean> {
  const { chain } = await ctx.inspect();
  return new Set(chain.map(({ plugin }) => plugin)).size < chain.length;
}

async function ask(input: Json, ctx: Context): Promise<CachedAnswer> {
  const answer: CachedAnswer = { output: null, details: {}, chunks: [] };
  const record = (chunk: Chunk) => {
    answer.chunks.push(chunk);
    return ctx.write(chunk);
  };
  answer.output = await ctx.next(input, {
    stream: ctx.streaming && record,
    details(details) {
      answer.details = details;
      ctx.setDetails(details);
    },
  });
  return answer;
}
