import { setTimeout as sleep } from "node:timers/promises";
import type { EmbeddingModelV3, LanguageModelV3 } from "@ai-sdk/provider";
import { z } from "zod";
import { ConclaveError, isRetryable } from "../../protocol/errors.js";
import type { Chunk, Context } from "../../protocol/plugin/context.js";
import type { EmbedReply, EmbedRequest, ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import type { ConfigScope, Plugin } from "../../protocol/plugin/plugin.js";
import { backoff } from "../../protocol/util/backoff.js";
import { assertComplete, explain, type ModelIdentity } from "./failures.js";
import { countTokens, type Generated, generateStreaming, type Tokens } from "./generate.js";
import { toCallOptions, toReply } from "./prompt.js";
import { maxReplySize } from "./reply-size.js";
import type { ModelSettings } from "./settings.js";

/** What the `setup` of a model plugin gives. */
export interface Provider {
  language?: LanguageModelV3;
  embedding?: EmbeddingModelV3;
  /** Adapts to a refused request. Returns true if the request is worth sending again. */
  adapt?(error: unknown): boolean;
  warnedOfUsage?: boolean;
}

type ModelContext = Context<ModelSettings, Provider>;

const Message = z.discriminatedUnion("role", [
  z.looseObject({ role: z.enum(["system", "user", "assistant"]), content: z.string() }),
  z.looseObject({ role: z.literal("tool"), id: z.string(), name: z.string() }),
]);

const Request = z
  .looseObject(
    { messages: z.array(Message).min(1).optional(), embed: z.array(z.string()).optional() },
    { error: "a model takes { messages } or { embed }; to send it text, make an agent with model: set to it" },
  )
  .refine(({ messages, embed }) => messages ?? embed, "a model takes { messages } or { embed }");

/** Makes a model plugin of a config schema and a way to reach the provider. */
export function defineModel<C extends ModelSettings>(provider: {
  config(scope: ConfigScope): z.ZodType<C>;
  setup(ctx: Context<C, undefined>): Provider | Promise<Provider>;
}): Plugin<ModelRequest | EmbedRequest, ModelReply | EmbedReply, C, Provider> {
  return {
    ...provider,
    input: Request as z.ZodType<unknown> as z.ZodType<ModelRequest | EmbedRequest>,
    // A reasoning model may think for minutes.
    defaults: { timeout: 600_000, idempotent: true },
    execute: (request, ctx) => ("messages" in request ? answer(request, ctx) : embed(request, ctx)),
  };
}

async function answer(request: ModelRequest, ctx: ModelContext): Promise<ModelReply> {
  const { config, self } = ctx;
  const model = self.language;
  if (!model) throw new ConclaveError("INVALID_CONFIG", `"${ctx.name}" can only embed; set its model`);
  if (!request.counted) ctx.addUsage({ steps: 1 });

  const identity = { plugin: ctx.name, modelId: model.modelId };
  const options = toCallOptions(request, config);
  options.abortSignal = ctx.signal;
  let hasWritten = false;
  const write = (chunk: Chunk) => {
    hasWritten = true;
    return ctx.write(chunk);
  };
  const attempt = async () => {
    const generated: Generated = await (ctx.streaming
      ? generateStreaming(model, options, write, maxReplySize(config))
      : model.doGenerate(options));
    const tokens = countTokens(generated.usage);
    if (tokens) charge(tokens, config.prices, ctx);
    assertComplete(generated, identity);
    if (!tokens && !self.warnedOfUsage) {
      self.warnedOfUsage = true;
      ctx.log.warn("the provider reports no usage, so budgets for tokens and cost cannot count it");
    }
    return toReply(generated.content);
  };

  try {
    return await withRetries(attempt, () => !hasWritten, identity, ctx);
  } catch (thrown) {
    const error = ConclaveError.from(thrown);
    // The client already has part of an answer, which a second attempt would repeat or contradict.
    if (hasWritten) throw new ConclaveError(error.code, error.message, { retryable: false });
    if (!config.fallback || (error.code !== "UNAVAILABLE" && error.code !== "RATE_LIMITED")) throw error;
    ctx.log.warn(`${error.message}; asking "${config.fallback}" instead`);
    return ctx.request<ModelReply>(config.fallback, { ...request, counted: true }, { stream: ctx.streaming });
  }
}

/** There is no fallback here: the vectors of two models cannot be compared. */
async function embed({ embed: texts }: EmbedRequest, ctx: ModelContext): Promise<EmbedReply> {
  const model = ctx.self.embedding;
  if (!model) throw new ConclaveError("INVALID_CONFIG", `"${ctx.name}" cannot embed; set its embeddingModel`);
  const { prices, providerOptions } = ctx.config;
  const identity = { plugin: ctx.name, modelId: model.modelId };
  const batch = (await model.maxEmbeddingsPerCall) ?? texts.length;
  const vectors: number[][] = [];
  while (vectors.length < texts.length) {
    const values = texts.slice(vectors.length, vectors.length + batch);
    const attempt = () => model.doEmbed({ values, providerOptions, abortSignal: ctx.signal });
    const { embeddings, usage } = await withRetries(attempt, () => true, identity, ctx);
    const tokens = { input: usage?.tokens || 0, cached: 0, output: 0 };
    charge(tokens, prices && { input: prices.embedding ?? prices.input, output: 0 }, ctx);
    if (embeddings.length !== values.length) {
      const problem = `model "${ctx.name}" gave ${embeddings.length} vectors for ${values.length} texts`;
      throw new ConclaveError("INVALID_OUTPUT", problem);
    }
    for (const vector of embeddings) vectors.push(vector);
  }
  return { vectors };
}

function charge({ input, cached, output }: Tokens, prices: ModelSettings["prices"], ctx: Context): void {
  const perMillion =
    prices && (input - cached) * prices.input + cached * (prices.cachedInput ?? prices.input) + output * prices.output;
  ctx.addUsage({ inputTokens: input, outputTokens: output, cost: perMillion && perMillion / 1e6 });
}

async function withRetries<T>(
  attempt: () => PromiseLike<T>,
  mayRepeat: () => boolean,
  identity: ModelIdentity,
  ctx: ModelContext,
): Promise<T> {
  const { config, signal } = ctx;
  for (let failures = 0; ; ) {
    // Counting the step may have exceeded a budget.
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (thrown) {
      signal.throwIfAborted();
      if (mayRepeat() && ctx.self.adapt?.(thrown)) continue;
      const error = explain(thrown, identity);
      const pauses = { first: config.retryDelay, longest: config.maxRetryDelay, jitter: true };
      const wait = error.retryAfter ?? backoff(failures, pauses);
      const isTooLong = wait > config.maxRetryDelay || Date.now() + wait >= ctx.deadline;
      if (++failures > config.retries || isTooLong || !isRetryable(error) || !mayRepeat()) throw error;
      ctx.log.debug(`${error.message}; trying again in ${Math.round(wait)} ms`);
      // An abort ends the wait, and the next pass throws its reason.
      await sleep(wait, undefined, { signal }).catch(() => {});
    }
  }
}
