// A2A's parts as Conclave's values, and back. The server and the plugin share it.
import type { Part as WirePart } from "@a2a-js/sdk";
import type { Json } from "../../protocol/json.js";
import { filePart, isMultipart, type Multipart, type Part, textOf } from "../../protocol/plugin/parts.js";

/** In the metadata of an `input-required` status message: `"client"`, or `"server"` if no message would end the wait. */
export const WAITS_FOR = "conclave/waitsFor";

const BINARY = "application/octet-stream";

const wirePart = (content: WirePart["content"], mediaType = "", filename = ""): WirePart => ({
  content,
  mediaType,
  filename,
  metadata: undefined,
});

export const textPart = (value: string): WirePart => wirePart({ $case: "text", value });

export function toParts(value: Json): WirePart[] {
  if (isMultipart(value)) return (value as Multipart).parts.map(toPart);
  // The SDKs read a data part that holds null as one with no content.
  if (value === null) return [textPart("")];
  return [typeof value === "string" ? textPart(value) : wirePart({ $case: "data", value }, "application/json")];
}

function toPart(part: Part): WirePart {
  if (part.type === "text") return textPart(part.text);
  const { url, data = "", mediaType, name } = part;
  if (url !== undefined) return wirePart({ $case: "url", value: url }, mediaType, name);
  return wirePart({ $case: "raw", value: Buffer.from(data, "base64") }, mediaType, name);
}

/** One data part gives its value, parts with a file give `{ parts }`, and anything else gives text. */
export function fromParts(wire: WirePart[]): Json {
  const [first] = wire;
  if (wire.length === 1 && first?.content?.$case === "data") return first.content.value;
  const parts = wire.flatMap(fromPart);
  return parts.some(({ type }) => type !== "text") ? { parts } : parts.length > 0 ? textOf({ parts }) : "";
}

function fromPart({ content, mediaType, filename }: WirePart): Part[] {
  if (!content) return [];
  if (content.$case === "text") return [{ type: "text", text: content.value }];
  if (content.$case === "data") return [{ type: "text", text: JSON.stringify(content.value) }];
  const type = mediaType.split(";")[0]?.trim() || BINARY;
  if (content.$case === "raw") return [filePart(content.value, type, filename || undefined)];
  const { data: _, ...file } = filePart("", type, filename || undefined);
  return [{ ...file, url: content.value }];
}

/** Joins neighbouring text parts, which in an artifact are the pieces of one streamed text. */
export function joinText(parts: WirePart[]): WirePart[] {
  const joined: WirePart[] = [];
  for (const part of parts) {
    const last = joined.at(-1)?.content;
    if (last?.$case === "text" && part.content?.$case === "text") {
      joined[joined.length - 1] = textPart(last.value + part.content.value);
    } else joined.push(part);
  }
  return joined;
}

export const wordsIn = (parts: WirePart[]): string =>
  parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
