import { z } from "zod";
import type { Chunk, Context } from "../../protocol/context.js";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin.js";
import { NAMED_RULES, type Rule } from "./patterns.js";
import { redactJson, redactText, StreamRedactor } from "./redactor.js";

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
  setup: (ctx) =>
    ctx.config.patterns.map(
      (rule): Rule =>
        typeof rule === "string" ? NAMED_RULES[rule] : { ...rule, pattern: new RegExp(rule.match, `g${rule.flags}`) },
    ),
  async execute(input, ctx) {
    const { config, self: rules } = ctx;
    const payload = config.input ? redactJson(input, rules) : input;
    const history = config.input
      ? ctx.history?.map(({ role, content }) => ({ role, content: redactText(content, rules) }))
      : undefined;
    if (!config.output) return ctx.next(payload, { history });

    const stream = new RedactedStream(ctx, rules);
    try {
      const output = await ctx.next(payload, {
        history,
        stream: ctx.streaming && ((chunk) => stream.write(chunk)),
        details: (details) => ctx.setDetails(redactJson(details, rules) as object),
      });
      await stream.end();
      return redactJson(output, rules);
    } catch (thrown) {
      // What the stream holds back is dropped: it may be the first half of a match.
      const error = ConclaveError.from(thrown);
      const message = redactText(error.message, rules);
      // It has no cause, whose stack would take the private text to the log.
      throw message === error.message ? error : new ConclaveError(error.code, message, error.toJSON());
    }
  },
});

/** The `text` of the chunks of one type, such as an answer or a model's reasoning, is read as one running text. */
class RedactedStream {
  private readonly texts = new Map<string, StreamRedactor>();

  constructor(
    private readonly ctx: Context,
    private readonly rules: Rule[],
  ) {}

  async write(chunk: Chunk): Promise<void> {
    const { ctx, rules, texts } = this;
    const { type, text, ...rest } = chunk;
    // A model's text ends where it calls a tool. Held back, its last word would run into what the model says next.
    if (type === "tool-call") await this.end();
    if (typeof text !== "string") return ctx.write({ ...(redactJson(chunk, rules) as Chunk), type });
    const redactor = texts.get(type) ?? new StreamRedactor(rules);
    texts.set(type, redactor);
    const ready = redactor.push(text);
    if (ready || Object.keys(rest).length)
      await ctx.write({ type, text: ready, ...(redactJson(rest, rules) as object) });
  }

  async end(): Promise<void> {
    const rest = [...this.texts].map(([type, redactor]) => ({ type, text: redactor.end() }));
    this.texts.clear();
    await Promise.all(rest.map((chunk) => chunk.text && this.ctx.write(chunk)));
  }
}
