import type { Json } from "../../protocol/json.js";

export function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Cuts a long text, and says so where the model will read it. */
export function cut(text: string, limit: number): string {
  if (text.length <= limit) return text;
  // Half of a surrogate pair makes some providers refuse the whole request.
  const head = text.slice(0, limit).replace(/[\ud800-\udbff]$/, "");
  return `${head}\n[cut: ${text.length - head.length} of ${text.length} characters are not shown]`;
}

/** A cautious guess that needs no tokenizer: three bytes of English, or one Chinese character, for a token. */
export function estimateTokens(value: unknown): number {
  return Math.ceil(Buffer.byteLength(JSON.stringify(value)) / 3);
}
