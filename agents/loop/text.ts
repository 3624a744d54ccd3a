import type { Json } from "../../protocol/json.js";
import { contentOf } from "../../protocol/plugin/parts.js";

/** A value for a reader of text. A message's files become placeholders. */
export function asText(value: Json): string {
  return contentOf(value).content;
}

/**
 * Returns the start of a text without splitting a surrogate pair, which would make some providers refuse the request.
 */
export function headOf(text: string, limit: number): string {
  return text.slice(0, limit).replace(/[\ud800-\udbff]$/, "");
}

/** Cuts a long text, and says so where the model will read it. */
export function cut(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const head = headOf(text, limit);
  return `${head}\n[cut: ${text.length - head.length} of ${text.length} characters are not shown]`;
}

/** Overestimates the tokens without a tokenizer: a token is three bytes of English, or one Chinese character. */
export function estimateTokens(value: unknown): number {
  return Math.ceil(Buffer.byteLength(JSON.stringify(value)) / 3);
}

/** Some servers leave a model's reasoning in its text, before the answer. */
export function withoutThoughts(text: string): string {
  const end = text.lastIndexOf("</think>");
  return (end < 0 ? text : text.slice(end + "</think>".length)).trim();
}
