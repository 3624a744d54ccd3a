import type {
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3Message,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import { isJsonObject, type JsonObject, parseJson } from "../../protocol/json.js";
import type { ModelMessage, ModelReply, ModelRequest } from "../../protocol/plugin/model.js";
import { decodeOnce } from "./arguments.js";
import { toPromptParts, withFilesAfterResults } from "./files.js";
import type { ModelSettings } from "./settings.js";
import { toStrict } from "./strict.js";

type Options = SharedV3ProviderOptions | undefined;
type Part = Extract<LanguageModelV3Message, { role: "assistant" }>["content"][number];

/** A reply's `metadata` holds its parts with the provider's annotations, such as the signature on each thought. */
type ReplyMetadata = { parts: (MarkedText | CallPlace)[] };
type MarkedText = { type: "text" | "reasoning"; text: string; providerOptions?: Options };
/** The place of the reply's next tool call, since providers want the parts back in their order. */
type CallPlace = { type: "tool-call" };

/** Turns a request into the options of the AI SDK's provider interface. */
export function toCallOptions(
  request: ModelRequest,
  settings: ModelSettings,
  provider = "",
): LanguageModelV3CallOptions {
  const { tools, schema } = request;
  const strict = schema && toStrict(schema);
  const options = provider.endsWith(".responses") ? withoutStorage(settings.providerOptions) : settings.providerOptions;
  const prompt: LanguageModelV3Message[] = [];
  for (const message of withFilesAfterResults(request.messages)) {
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
    providerOptions: schema && !strict ? withoutStrictMode(options) : options,
  };
}

/** With storage on, OpenAI's package sends history as references, which an account with zero retention cannot use. */
function withoutStorage(options: Options): Options {
  return { ...options, openai: { store: false, ...options?.openai }, azure: { store: false, ...options?.azure } };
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
      return { role: "user", content: toPromptParts(message.parts ?? [{ type: "text", text: message.content }]) };
  }
}

function toParts({ content, reasoning, toolCalls = [], metadata }: ModelMessage & { role: "assistant" }): Part[] {
  const marked = (metadata as ReplyMetadata | undefined)?.parts;
  const calls = toolCalls.map(
    (call): Part => ({
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: asObject(call.arguments),
      providerOptions: call.metadata as Options,
    }),
  );
  const parts = marked?.flatMap((part): Part[] => (part.type === "tool-call" ? calls.splice(0, 1) : [part])) ?? [];
  if (!marked && reasoning) parts.push({ type: "reasoning", text: reasoning });
  if (!marked && content) parts.push({ type: "text", text: content });
  return [...parts, ...calls];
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
      reply.toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: decodeOnce(part.input), metadata });
      parts.push({ type: "tool-call" });
    }
  }
  if (parts.some((part) => "text" in part && part.providerOptions)) reply.metadata = { parts } as JsonObject;
  return reply;
}
