import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { PatternRunner } from "../../protocol/patterns/runner.js";
import type { Chunk, Context, Utterance } from "../../protocol/plugin/context.js";
import type { Part } from "../../protocol/plugin/parts.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { NAMED_RULES } from "./patterns.js";
import { patternJob, type Redacted, type Redaction, type RuleSetting } from "./redact-job.js";
import type { StreamState } from "./redactor.js";

type RedactContext = Context<unknown, PatternRunner<RuleSetting[], Redaction, Redacted>>;

const NAMES = Object.keys(NAMED_RULES) as (keyof typeof NAMED_RULES)[];

const OwnRule = z
  .strictObject({
    match: z.string().min(1),
    flags: z
      .string()
      .regex(/^[imsu]*$/, "may hold only i, m, s and u")
      .default(""),
    replace: z.string().default("[redacted]"),
    maxLength: z.int().positive().default(256),
  })
  .superRefine(({ match, flags }, ctx) => {
    try {
      new RegExp(match, flags);
    } catch (error) {
      ctx.addIssue({ code: "custom", path: ["match"], message: (error as Error).message });
    }
  });

export default definePlugin({
  description: "Hides text that matches a pattern, on its way into a plugin and out of it",
  config: z.strictObject({
    patterns: z
      .array(z.union([z.enum(NAMES), OwnRule]))
      .min(1, "must list at least one pattern")
      .default(NAMES),
    input: z.boolean().default(true),
    output: z.boolean().default(true),
  }),
  setup: (ctx) => new PatternRunner(patternJob, ctx.config.patterns, `the patterns of "${ctx.name}"`),
  // With `input: false` the target is meant to get the text, so a resume needs it too.
  mask: (value, ctx) => (ctx.config.input ? redact(value, ctx) : value),
  async execute(input, ctx) {
    const { config } = ctx;
    const payload = config.input ? await redact(input, ctx) : input;
    const history = config.input && ctx.history ? await redactHistory(ctx.history, ctx) : undefined;
    if (!config.output) return ctx.next(payload, { history });

    const stream = new RedactedStream(ctx);
    let details: Json | undefined;
    try {
      const output = await ctx.next(payload, {
        history,
        stream: ctx.streaming && ((chunk) => stream.write(chunk)),
        details: (given) => (details = given),
      });
      if (ctx.streaming) await stream.end();
      return await redact(output, ctx);
    } catch (thrown) {
      // What the stream holds back is dropped: it may be the first half of a match.
      await stream.idle;
      const error = ConclaveError.from(thrown);
      const message = await redact(error.message, ctx);
      // The new error has no `cause`, since the original's stack would put the private text in the log.
      throw message === error.message ? error : new ConclaveError(error.code, message, error.toJSON());
    } finally {
      if (details) ctx.setDetails((await redact(details, ctx)) as object);
    }
  },
});

async function redact<T>(value: T, ctx: RedactContext): Promise<T> {
  return (await ctx.self.run({ value: value as Json }, ctx)).value as T;
}

async function redactHistory(history: readonly Utterance[], ctx: RedactContext): Promise<Utterance[]> {
  const said = history.map(({ content, parts }): [string, Part[] | null] => [content, parts ?? null]);
  const redacted = await redact(said, ctx);
  return redacted.map(([content, parts], i) => ({
    role: (history[i] as Utterance).role,
    content,
    ...(parts && { parts }),
  }));
}

/** The `text` of the chunks of one type, such as an answer or a model's reasoning, is read as one running text. */
class RedactedStream {
  /** Settles once all chunks so far have been passed on. A search may have to wait, and chunks must keep their order. */
  idle: Promise<unknown> = Promise.resolve();
  private last: Promise<void> | undefined;
  private readonly texts = new Map<string, StreamState | undefined>();

  constructor(private readonly ctx: RedactContext) {}

  write(chunk: Chunk): Promise<void> {
    return this.enqueue(() => this.pass(chunk));
  }

  end(): Promise<void> {
    return this.enqueue(() => this.flush());
  }

  /** After a failure nothing more is passed on, since the text would have a gap. */
  private enqueue(work: () => Promise<void>): Promise<void> {
    this.last = this.last ? this.last.then(work) : work();
    this.idle = this.last.catch(() => {});
    return this.last;
  }

  private async pass(chunk: Chunk): Promise<void> {
    const { ctx, texts } = this;
    const { type, text, ...rest } = chunk;
    // A model's text ends where it calls a tool. Held back, its last word would run into what the model says next.
    if (type === "tool-call") await this.flush();
    if (typeof text !== "string") return ctx.write({ ...(await redact(chunk, ctx)), type });
    const { value, stream } = await ctx.self.run({ stream: texts.get(type), piece: text }, ctx);
    const ready = value as string;
    texts.set(type, stream);
    if (Object.keys(rest).length) await ctx.write({ type, text: ready, ...(await redact(rest, ctx)) });
    else if (ready) await ctx.write({ type, text: ready });
  }

  private async flush(): Promise<void> {
    const { ctx, texts } = this;
    for (const [type, stream] of texts) {
      const { value } = await ctx.self.run({ stream }, ctx);
      if (value) await ctx.write({ type, text: value as string });
    }
    texts.clear();
  }
}
