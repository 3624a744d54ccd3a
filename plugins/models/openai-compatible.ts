import { OpenAICompatibleChatLanguageModel, OpenAICompatibleEmbeddingModel } from "@ai-sdk/openai-compatible";
import { Agent, ProxyAgent } from "undici";
import { z } from "zod";
import { duration } from "../../protocol/settings/schemas.js";
import { Dialect } from "./dialects.js";
import { fetchThrough } from "./http.js";
import { defineModel, type Provider } from "./model.js";
import { maxReplySize } from "./reply-size.js";
import { httpUrl, namesAModel, providerSettings } from "./settings.js";

export default defineModel({
  config: (scope) =>
    providerSettings(scope)
      .omit({ providerOptions: true })
      .extend({
        baseUrl: httpUrl,
        body: z.record(z.string(), z.json()).optional(),
        structuredOutputs: z.boolean().default(false),
        stallTimeout: duration.default(300_000),
        proxy: httpUrl.optional(),
      })
      .check(namesAModel),
  setup(ctx): Provider {
    const { baseUrl, model, embeddingModel, apiKey, body, stallTimeout, proxy } = ctx.config;
    const limits = {
      headersTimeout: stallTimeout,
      bodyTimeout: stallTimeout,
      maxResponseSize: maxReplySize(ctx.config),
    };
    const dispatcher = proxy ? new ProxyAgent({ uri: proxy, ...limits }) : new Agent(limits);
    ctx.defer(() => dispatcher.destroy());

    const { origin, pathname, search } = new URL(baseUrl);
    const root = origin + pathname.replace(/\/+$/, "");
    const headers = { ...(apiKey && { authorization: `Bearer ${apiKey}` }), ...ctx.config.headers };
    const dialect = new Dialect();
    const connection = {
      // The package files Gemini's thought signatures under this name, but sends back only those filed under "google".
      provider: "google",
      url: ({ path }: { path: string }) => root + path + search,
      headers: () => headers,
      fetch: fetchThrough(dispatcher),
    };
    const chat = {
      ...connection,
      includeUsage: true,
      supportsStructuredOutputs: ctx.config.structuredOutputs,
      transformRequestBody: (request: Record<string, unknown>) => dialect.amend({ ...request, ...body }),
    };
    return {
      language: model ? new OpenAICompatibleChatLanguageModel(model, chat) : undefined,
      embedding: embeddingModel ? new OpenAICompatibleEmbeddingModel(embeddingModel, connection) : undefined,
      adapt: (error) => dialect.learn(error),
    };
  },
});
