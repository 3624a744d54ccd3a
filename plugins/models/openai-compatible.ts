import { OpenAICompatibleChatLanguageModel, OpenAICompatibleEmbeddingModel } from "@ai-sdk/openai-compatible";
import type { APICallError } from "@ai-sdk/provider";
import { Agent } from "undici";
import { z } from "zod";
import { duration } from "../../protocol/settings/schemas.js";
import { quoteArguments } from "./arguments.js";
import { BODY_QUIRKS, type Body, mapMessages } from "./body-quirks.js";
import type { Provider } from "./calls.js";
import { Dialect } from "./dialect.js";
import type { ServerTraits } from "./exchange.js";
import { fetchThrough } from "./http.js";
import { defineModel } from "./model.js";
import { proxies } from "./proxy.js";
import { maxReplySize } from "./reply-size.js";
import { httpUrl, namesAModel, providerSettings } from "./settings.js";
import { TruncationCheck } from "./truncation.js";

export default defineModel({
  config: (scope) =>
    providerSettings(scope)
      .omit({ providerOptions: true })
      .extend({
        baseUrl: httpUrl,
        body: z.record(z.string(), z.json()).optional(),
        structuredOutputs: z.boolean().default(false),
        stallTimeout: duration.default(300_000),
      })
      .check(namesAModel),
  setup(ctx): Provider {
    const { baseUrl, model, embeddingModel, apiKey, body, stallTimeout } = ctx.config;
    const limits = {
      headersTimeout: stallTimeout,
      bodyTimeout: stallTimeout,
      maxResponseSize: maxReplySize(ctx.config),
    };
    const direct = new Agent(limits);
    ctx.defer(() => direct.destroy());
    const dispatcher = proxies(ctx, limits)(new URL(baseUrl)) ?? direct;

    const { origin, pathname, search } = new URL(baseUrl);
    const root = origin + pathname.replace(/\/+$/, "");
    const headers = { ...(apiKey && { authorization: `Bearer ${apiKey}` }), ...ctx.config.headers };
    const dialect = new Dialect(BODY_QUIRKS, (message) => ctx.log.warn(message));
    const server: ServerTraits = {
      adapt: (error) => Boolean(dialect.learn(error, (Object(error) as APICallError).requestBodyValues as Body)),
    };
    // vLLM reads reasoning back only under the name that it writes.
    let writesReasoning = false;
    const readReply = (json: string) => {
      writesReasoning ||= /"reasoning":\s*"/.test(json);
      if (json.includes('"fp_ollama"')) server.truncation ??= new TruncationCheck();
      return quoteArguments(json);
    };
    const writeRequest = (request: Body) =>
      dialect.amend({ ...(writesReasoning ? mapMessages(request, withReasoningField) : request), ...body });
    const connection = {
      // The package files Gemini's thought signatures under this name, but sends back only those filed under "google".
      provider: "google",
      url: ({ path }: { path: string }) => root + path + search,
      headers: () => headers,
      fetch: fetchThrough(dispatcher),
    };
    const chat = {
      ...connection,
      fetch: fetchThrough(dispatcher, readReply),
      includeUsage: true,
      supportsStructuredOutputs: ctx.config.structuredOutputs,
      transformRequestBody: writeRequest,
    };
    return {
      language: model ? new OpenAICompatibleChatLanguageModel(model, chat) : undefined,
      embedding: embeddingModel ? new OpenAICompatibleEmbeddingModel(embeddingModel, connection) : undefined,
      server,
    };
  },
});

function withReasoningField(message: Body): Body {
  return { ...message, reasoning: message.reasoning_content };
}
