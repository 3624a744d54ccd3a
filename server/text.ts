import type { Json } from "../protocol/json.js";

/** A payload for a reader that takes only text. */
export function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
