import { OpenAICompatibleChatLanguageModel } from "@ai-sdk/openai-compatible";
import { convertOpenAICompatibleChatUsage, mapOpenAICompatibleFinishReason } from "@ai-sdk/openai-compatible/internal";
import {
  APICallError,
  type LanguageModelV3CallOptions,
  type LanguageModelV3Content,
  type LanguageModelV3GenerateResult,
} from "@ai-sdk/provider";
import type { Dispatcher } from "undici";
import { z } from "zod";
import type { Body } from "./body-quirks.js";
import { fetchThrough, post, type Rewrite } from "./http.js";

type PackageConfig = ConstructorParameters<typeof OpenAICompatibleChatLanguageModel>[1];

export interface ChatConnection extends Omit<PackageConfig, "fetch" | "headers" | "transformRequestBody"> {
  dispatcher: Dispatcher;
  headers(): Record<string, string>;
  transformRequestBody(request: Body): Body;
  transformResponseText: Rewrite;
}

/** The package's types hide this method, which is why its version is pinned. */
type RequestWriter = { getArgs(options: LanguageModelV3CallOptions): Promise<{ args: Body }> };

const text = z.string().nullish();
const count = z.number().nullish();
const absent = z.null().optional();

const ToolCall = z.object({
  id: z.string(),
  function: z.object({ name: z.string(), arguments: z.string() }),
  extra_content: absent,
});

const Choice = z.object({
  message: z.object({
    content: text,
    reasoning_content: text,
    reasoning: text,
    tool_calls: z.array(ToolCall).nullish(),
    refusal: absent,
  }),
  finish_reason: text,
});

const Usage = z.looseObject({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_tokens_details: z.looseObject({ cached_tokens: count }).nullish(),
  completion_tokens_details: z.looseObject({ reasoning_tokens: count }).nullish(),
});

/** Text, reasoning and tool calls, with nothing that is peculiar to one provider. */
const PlainReply = z.compile(z.object({ choices: z.tuple([Choice]), usage: Usage.nullish() }));

/**
 * The provider package's model, with a shorter path for a reply that is not streamed. The package would spend half of
 * the request's CPU time on web streams, headers and asynchronous checks. It still writes every request, and reads
 * every reply that is an error or is not plain.
 */
export class ChatCompletionsModel extends OpenAICompatibleChatLanguageModel {
  private readonly url: URL;
  private requestHeaders: Record<string, string> | undefined;

  constructor(
    modelId: string,
    private readonly connection: ChatConnection,
  ) {
    super(modelId, { ...connection, fetch: fetchThrough(connection.dispatcher, connection.transformResponseText) });
    this.url = new URL(connection.url({ path: "/chat/completions", modelId }));
  }

  override async doGenerate(options: LanguageModelV3CallOptions): Promise<LanguageModelV3GenerateResult> {
    const { connection, url } = this;
    const { args } = await (this as unknown as RequestWriter).getArgs(options);
    const request = connection.transformRequestBody(args);
    this.requestHeaders ??= withDefaults(connection.headers());
    const { status, headers, body, error } = await post(connection.dispatcher, url, {
      headers: this.requestHeaders,
      body: JSON.stringify(request),
      signal: options.abortSignal,
    });
    if (error) {
      const sent = { url: url.href, requestBodyValues: request };
      throw new APICallError({
        ...sent,
        message: error.message,
        cause: error,
        statusCode: status,
        responseHeaders: headers,
      });
    }

    const reply = connection.transformResponseText(body);
    const plain = status === 200 && readPlain(reply);
    if (plain) return plain;
    const fetch = async () => new Response(reply || null, { status, headers });
    const answered = { ...connection, fetch, transformRequestBody: () => request };
    return new OpenAICompatibleChatLanguageModel(this.modelId, answered).doGenerate(options);
  }
}

/** `Headers` trims the values, as a key that was read from a file needs. The last of two spellings of a name counts. */
function withDefaults(configured: Record<string, string>): Record<string, string> {
  const headers = new Headers({ "content-type": "application/json", "user-agent": "conclave" });
  for (const [name, value] of Object.entries(configured)) headers.set(name, value);
  return Object.fromEntries(headers);
}

function readPlain(json: string): LanguageModelV3GenerateResult | undefined {
  let reply: z.infer<typeof PlainReply>;
  try {
    reply = PlainReply.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
  const [{ message, finish_reason: raw }] = reply.choices;
  const reasoning = message.reasoning_content ?? message.reasoning;
  const content: LanguageModelV3Content[] = [];
  if (reasoning) content.push({ type: "reasoning", text: reasoning });
  if (message.content) content.push({ type: "text", text: message.content });
  for (const { id, function: call } of message.tool_calls ?? []) {
    content.push({ type: "tool-call", toolCallId: id, toolName: call.name, input: call.arguments });
  }
  const finishReason = { unified: mapOpenAICompatibleFinishReason(raw), raw: raw ?? undefined };
  return { content, finishReason, usage: convertOpenAICompatibleChatUsage(reply.usage), warnings: [] };
}
