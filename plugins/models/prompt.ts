import type {
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3Message,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import { isJsonObject, type JsonObject, parseJson } from "../../protocol/json.js";
import type { ModelMessage, ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import type { ModelSettings } from "./settings.js";
import { toStrict } from "./strict.js";

type Options = SharedV3ProviderOptions | undefined;
type Part = Extract<LanguageModelV3Message, { role: "assistant" }>["content"][number];

/** A reply's `metadata` holds its parts with the provider's annotations, such as the signature on each thought. */
type ReplyMetadata = { parts: { type: "text" | "reasoning"; text: string; providerOptions?: Options }[] };

/** Turns a request into the options of the AI SDK's provider interface. */
export function toCallOptions(request: ModelRequest, settings: ModelSettings): LanguageModelV3CallOptions {
  const { tools, schema } = request;
  const strict = schema && toStrict(schema);
  const prompt: LanguageModelV3Message[] = [];
  for (const message of request.messages) {
    const next = toMessage(message);
    const last = prompt.at(-1);
    // Some providers want the results of parallel calls in one message.
    if (next.role === "tool" && last?.role === "tool") last.content.push(...next.content);
    else if (next.content.length || next.role !== "assistant") prompt.push(next);
  }
  return {
    prompt,
    tools: tools?.length
      ? tools.map(({ name, description, input }) => ({ type: "function", name, description, inputSchema: input }))
      : undefined,
    responseFormat: schema && { type: "json", schema: strict ?? schema },
    temperature: request.temperature ?? settings.temperature,
    maxOutputTokens: request.maxTokens ?? settings.maxTokens,
    providerOptions: schema && !strict ? withoutStrictMode(settings.providerOptions) : settings.providerOptions,
  };
}

/** These two packages ask for strict mode unless told not to, and the server refuses a schema that does not fit it. */
function withoutStrictMode(options: Options): Options {
  const lax = (name: string) => ({ [name]: { strictJsonSchema: false, ...options?.[name] } });
  return { ...options, ...lax("openai"), ...lax("openaiCompatible") };
}

function toMessage(message: ModelMessage): LanguageModelV3Message {
  switch (message.role) {
    case "assistant":
      return { role: "assistant", content: toParts(message) };
    case "tool": {
      const { id, name, content, isError } = message;
      const value = typeof content === "string" ? content : JSON.stringify(content ?? null);
      const output = { type: isError ? "error-text" : "text", value } as const;
      return { role: "tool", content: [{ type: "tool-result", toolCallId: id, toolName: name, output }] };
    }
    case "system":
      return { role: "system", content: message.content };
    case "user":
      return { role: "user", content: [{ type: "text", text: message.content }] };
  }
}

function toParts({ content, reasoning, toolCalls = [], metadata }: ModelMessage & { role: "assistant" }): Part[] {
  const marked = (metadata as ReplyMetadata | undefined)?.parts;
  const parts: Part[] = marked ? [...marked] : [];
  if (!marked && reasoning) parts.push({ type: "reasoning", text: reasoning });
  if (!marked && content) parts.push({ type: "text", text: content });
  for (const call of toolCalls) {
    parts.push({
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: asObject(call.arguments),
      providerOptions: call.metadata as Options,
    });
  }
  return parts;
}

/** Providers refuse a history whose arguments are no object. The tool's result says what was wrong with them. */
function asObject(text: string): JsonObject {
  try {
    const value: unknown = parseJson(text);
    return isJsonObject(value) ? value : {};
  } catch {
    return {};
  }
}

export function toReply(content: LanguageModelV3Content[]): ModelReply {
  const reply: ModelReply = { text: "" };
  const parts: ReplyMetadata["parts"] = [];
  for (const part of content) {
    if (part.type === "text" || part.type === "reasoning") {
      reply[part.type] = (reply[part.type] ?? "") + part.text;
      if (!part.text && !part.providerMetadata) continue;
      parts.push({ type: part.type, text: part.text, providerOptions: part.providerMetadata });
    } else if (part.type === "tool-call" && !part.providerExecuted) {
      reply.toolCalls ??= [];
      const metadata = part.providerMetadata as JsonObject | undefined;
      reply.toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: part.input, metadata });
    }
  }
  if (parts.some((part) => part.providerOptions)) reply.metadata = { parts } as JsonObject;
  return reply;
}
