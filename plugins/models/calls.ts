// What a model plugin does with a request.
import type { EmbeddingModelV3, LanguageModelV3 } from "@ai-sdk/provider";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { EmbedReply, EmbedRequest, ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import { ChatModel, Exchange, type ServerTraits } from "./exchange.js";
import { withRetries } from "./retries.js";
import type { ModelSettings } from "./settings.js";
import { charge } from "./usage.js";

/** What the `setup` of a model plugin gives. */
export interface Provider {
  language?: LanguageModelV3;
  embedding?: EmbeddingModelV3;
  server?: ServerTraits;
}

export type Models = {
  chat?: ChatModel;
  embedding?: EmbeddingModelV3;
  execute(request: ModelRequest | EmbedRequest, ctx: ModelContext): Promise<ModelReply | EmbedReply>;
};
type ModelContext = Context<ModelSettings, Models>;

export function modelsOf(
  { language, embedding, server = {} }: Provider,
  ctx: Context<ModelSettings, undefined>,
): Models {
  return {
    chat: language && new ChatModel(language, server, ctx),
    embedding,
    execute: (request, call) => ("messages" in request ? answer(request, call) : embed(request, call)),
  };
}

async function answer(request: ModelRequest, ctx: ModelContext): Promise<ModelReply> {
  const { config, self } = ctx;
  const model = self.chat;
  if (!model) throw new ConclaveError("INVALID_CONFIG", `"${ctx.name}" can only embed; set its model`);
  if (!request.counted) ctx.addUsage({ steps: 1 });

  const exchange = new Exchange(model, request, ctx);
  try {
    return await exchange.answer();
  } catch (thrown) {
    const error = ConclaveError.from(thrown);
    // The client already has part of an answer, which a second attempt would repeat or contradict.
    if (exchange.chunks) throw new ConclaveError(error.code, error.message, { retryable: false });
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
    const { embeddings, usage } = await withRetries({ attempt }, identity, ctx);
    const tokens = { input: usage?.tokens || 0, output: 0 };
    charge(tokens, prices && { input: prices.embedding ?? prices.input, output: 0 }, ctx);
    if (embeddings.length !== values.length) {
      const problem = `model "${ctx.name}" gave ${embeddings.length} vectors for ${values.length} texts`;
      throw new ConclaveError("INVALID_OUTPUT", problem);
    }
    for (const vector of embeddings) vectors.push(vector);
  }
  return { vectors };
}
