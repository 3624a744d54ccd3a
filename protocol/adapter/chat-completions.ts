// Converts between OpenAI's Chat Completions format and a model plugin's input and output.

import { ConclaveError } from "../errors.js";
import type { JsonObject } from "../json.js";
import type { Usage } from "../plugin/context.js";
import type { ModelMessage, ModelReply, ModelRequest, ToolCall } from "../plugin/model.js";
import { type Content, contentOf, filePart, type Part } from "../plugin/parts.js";

type ChatPart = {
  type: string;
  text?: string;
  refusal?: string;
  image_url?: { url: string };
  file?: { file_data?: string; filename?: string };
};
type ChatCall = { id: string; function: { name: string; arguments: string } };
type ChatMessage = {
  role: string;
  content?: string | ChatPart[] | null;
  tool_calls?: ChatCall[];
  tool_call_id?: string;
};

export type ChatRequest = {
  model?: string;
  messages: ChatMessage[];
  tools?: { function: { name: string; description?: string; parameters?: JsonObject } }[];
  tool_choice?: string | { function?: { name: string } };
  response_format?: { type: string; json_schema?: { schema?: JsonObject } };
  temperature?: number | null;
  max_tokens?: number | null;
  max_completion_tokens?: number | null;
  stream?: boolean;
};

/** `replies` holds earlier replies by the id of their first call, since this format drops their signed reasoning. */
export function toModelRequest(chat: ChatRequest, replies: Map<string, ModelReply>): ModelRequest {
  const { tool_choice: choice, response_format: format } = chat;
  const names = new Map<string, string>();
  const messages = chat.messages.map(({ role, content, tool_calls = [], tool_call_id: id = "" }): ModelMessage => {
    const said = toContent(content);
    if (role === "tool") return { role, id, name: names.get(id) ?? "", ...said };
    if (role !== "assistant") return { role: role === "user" ? role : "system", ...said };
    const earlier = replies.get(tool_calls[0]?.id ?? "");
    const toolCalls = tool_calls.map(({ id, function: call }): ToolCall => {
      names.set(id, call.name);
      return { ...earlier?.toolCalls?.find((each) => each.id === id), id, name: call.name, arguments: call.arguments };
    });
    const { reasoning, metadata } = earlier?.text === said.content ? earlier : ({} as ModelReply);
    return { role, content: said.content, toolCalls: toolCalls.length ? toolCalls : undefined, reasoning, metadata };
  });
  const chosen = typeof choice === "object" ? choice?.function?.name : undefined;
  const tools = chat.tools
    ?.map(({ function: { name, description, parameters } }) => ({
      name,
      description,
      input: parameters ?? { type: "object" },
    }))
    .filter(({ name }) => choice !== "none" && name === (chosen ?? name));
  return {
    messages,
    tools,
    schema: format?.type.startsWith("json") ? (format.json_schema?.schema ?? { type: "object" }) : undefined,
    temperature: chat.temperature ?? undefined,
    maxTokens: chat.max_completion_tokens ?? chat.max_tokens ?? undefined,
  };
}

function toContent(content: ChatMessage["content"]): Content {
  if (!Array.isArray(content)) return { content: content ?? "" };
  return content.length ? contentOf({ parts: content.map(toPart) }) : { content: "" };
}

function toPart({ type, text, refusal, image_url: image, file }: ChatPart): Part {
  if (type === "text" || type === "refusal") return { type: "text", text: text ?? refusal ?? "" };
  const [, mediaType, data] = /^data:([^;,]+);base64,(.*)$/s.exec(image?.url ?? file?.file_data ?? "") ?? [];
  if (mediaType && data) return filePart(data, mediaType, file?.filename);
  if (image) return { type: "image", mediaType: "image/*", url: image.url };
  throw new ConclaveError(
    "INVALID_INPUT",
    `a message part of type "${type}" is not supported; send text, an image or a file's data`,
  );
}

/** The fields of a completion, or of its last chunk, which has a `delta` where the completion has a `message`. */
export function toCompletion(
  key: "message" | "delta",
  reply: ModelReply,
  { inputTokens, outputTokens }: Usage,
): object {
  const calls = reply.toolCalls?.map(({ id, name, arguments: args }, index) => ({
    index,
    id,
    type: "function",
    function: { name, arguments: args },
  }));
  const message = { role: "assistant", content: reply.text, tool_calls: calls?.length ? calls : undefined };
  return {
    choices: [{ index: 0, [key]: message, finish_reason: calls?.length ? "tool_calls" : "stop" }],
    usage: { prompt_tokens: inputTokens, completion_tokens: outputTokens, total_tokens: inputTokens + outputTokens },
  };
}
