import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import type { Attributes } from "./tracer.js";

/** In characters. A collector refuses a whole batch that is too large. */
const MAX_LENGTH = 16_384;

/** What was asked, in the form that the GenAI conventions give for the operation. */
export function inputContent(operation: string | undefined, payload: Json): Attributes {
  if (operation === "execute_tool") return { "gen_ai.tool.call.arguments": encode(payload) };
  if (operation === "invoke_agent") return { "gen_ai.input.messages": encode([said("user", payload)]) };
  if (operation !== "chat") return {};
  return { "gen_ai.input.messages": encode((payload as { messages: JsonObject[] }).messages.map(message)) };
}

export function outputContent(operation: string | undefined, output: Json): Attributes {
  if (operation === "execute_tool") return { "gen_ai.tool.call.result": encode(output) };
  if (operation !== "invoke_agent" && operation !== "chat") return {};
  const reply = operation === "chat" && isJsonObject(output) ? output : { text: output };
  const answer = message({ role: "assistant", content: reply.text ?? "", toolCalls: reply.toolCalls ?? [] });
  const reason = answer.parts.some(({ type }) => type === "tool_call") ? "tool_call" : "stop";
  return { "gen_ai.output.messages": encode([{ ...answer, finish_reason: reason }]) };
}

type Message = { role: Json | undefined; parts: Partial<JsonObject>[] };

function message({ role, content = "", toolCalls, id }: JsonObject): Message {
  if (role === "tool") return { role, parts: [{ type: "tool_call_response", id, response: content }] };
  const calls = Array.isArray(toolCalls) ? toolCalls.filter(isJsonObject) : [];
  const parts = calls.map((call) => ({ type: "tool_call", id: call.id, name: call.name, arguments: call.arguments }));
  return { role, parts: [...said(role, content).parts, ...parts] };
}

function said(role: Json | undefined, value: Json): Message {
  const content = typeof value === "string" ? value : JSON.stringify(value);
  return { role, parts: content ? [{ type: "text", content }] : [] };
}

/** Always valid JSON. A value that is too long keeps its shape: its longest strings and lists lose their ends. */
function encode(value: unknown): string {
  let text = JSON.stringify(value);
  for (let length = MAX_LENGTH - 512; text.length > MAX_LENGTH && length > 30; length /= 2) {
    text = JSON.stringify(value, (_, part) => shorten(part, length, Math.ceil(length / 8)));
  }
  // Only deep nesting or long keys come to this. Escaping may double the length.
  return text.length > MAX_LENGTH ? JSON.stringify(cut(text, MAX_LENGTH / 2 - 4)) : text;
}

function shorten(part: Json, length: number, items: number): Json {
  if (typeof part === "string") return cut(part, length);
  if (Array.isArray(part)) return part.slice(0, items);
  return isJsonObject(part) ? Object.fromEntries(Object.entries(part).slice(0, items)) : part;
}

/** Never ends on the first half of a surrogate pair. */
function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
