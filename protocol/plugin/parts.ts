import { ConclaveError } from "../errors.js";
import { isJsonObject, type Json } from "../json.js";

export type TextPart = { type: "text"; text: string };

/** An image or another file, with either `data` in base64 or a `url`, which only the model's provider fetches. */
export type FilePart = { type: "image" | "file"; mediaType: string; name?: string; data?: string; url?: string };

export type Part = TextPart | FilePart;

/** An input or a tool's result that has images or files beside its text. */
export type Multipart = { parts: Part[] };

/** What a message holds. `content` is all that a reader of text needs, and `parts` is there only if it has files. */
export type Content = { content: string; parts?: Part[] };

const MEDIA_TYPE = /^[\w.+-]+\/(?:[\w.+-]+|\*)$/;
const TEXT_TYPE = /^text\/|^application\/(?:.+\+)?(?:json|xml|yaml|x-ndjson|toml|sql)$|^message\/rfc822$/i;

export function isFilePart(value: unknown): value is FilePart {
  if (!isJsonObject(value) || (value.type !== "image" && value.type !== "file")) return false;
  const { mediaType, name = "", data, url } = value;
  const isOneSource = data === undefined || url === undefined;
  return typeof mediaType === "string" && typeof name === "string" && isOneSource && typeof (data ?? url) === "string";
}

export function isPart(value: unknown): value is Part {
  return isFilePart(value) || (isJsonObject(value) && value.type === "text" && typeof value.text === "string");
}

/** Only this exact shape is a message. Any other object with a `parts` key, such as an order of spares, is data. */
export function isMultipart(value: unknown): value is Multipart {
  if (!isJsonObject(value) || !Array.isArray(value.parts)) return false;
  return Object.keys(value).length === 1 && value.parts.length > 0 && value.parts.every(isPart);
}

/** Makes a part of a file's bytes, or of their base64. */
export function filePart(data: Uint8Array | string, mediaType: string, name?: string): FilePart {
  const base64 = typeof data === "string" ? data : Buffer.from(data).toString("base64");
  const type = mediaType.startsWith("image/") ? "image" : "file";
  return { type, mediaType, data: base64, ...(name === undefined ? {} : { name }) };
}

/** The words of a message, without its files. A value that is neither text nor a message gives its JSON. */
export function textOf(value: Json): string {
  if (!isMultipart(value)) return typeof value === "string" ? value : JSON.stringify(value);
  return value.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

/** The line that stands in for a file where only text will do. */
export function placeholderOf({ type, name, mediaType }: FilePart): string {
  return `[${type}${name ? ` ${JSON.stringify(name)}` : ""} (${mediaType}), not shown]`;
}

/** Any value as the fields of a message. In `content`, each file is a placeholder. */
export function contentOf(value: Json): Content {
  if (isMultipart(value)) {
    const { parts } = value as Multipart;
    const content = parts.map((part) => (part.type === "text" ? part.text : placeholderOf(part))).join("\n");
    return parts.some(isFilePart) ? { content, parts } : { content };
  }
  const content = textOf(value);
  return typeof value === "string" || !content.includes('{"parts":[') ? { content } : withInnerFiles(value);
}

/** A message may lie inside other JSON, as the question does in a debate's later rounds. Its files follow the JSON. */
function withInnerFiles(value: Json): Content {
  const files: FilePart[] = [];
  const rewrite = (describe: (file: FilePart) => string) =>
    JSON.stringify(value, (_key, item: Json) => {
      if (!isMultipart(item) || !item.parts.some(isFilePart)) return item;
      return (item as Multipart).parts.map((part) => (part.type === "text" ? part.text : describe(part))).join("\n");
    });
  const text = rewrite((file) => `[attachment ${files.push(file)}]`);
  return files.length
    ? { content: rewrite(placeholderOf), parts: [{ type: "text", text }, ...files] }
    : { content: text };
}

/** The text of a file such as a CSV, which any model can read. Gives undefined for a file of another kind. */
export function textInFile({ mediaType, data }: FilePart, fatal = false): string | undefined {
  if (data === undefined || !TEXT_TYPE.test(mediaType)) return undefined;
  return new TextDecoder("utf-8", { fatal }).decode(Buffer.from(data, "base64"));
}

/** Refuses a file that no provider could read, before it enters a conversation. */
export function checkParts(parts: Part[]): void {
  for (const [i, part] of parts.entries()) {
    const problem = part.type !== "text" && (problemOf(part) ?? encodingProblemOf(part));
    if (problem) throw new ConclaveError("INVALID_INPUT", `parts.${i}.${problem}`);
  }
}

function encodingProblemOf(file: FilePart): string | undefined {
  try {
    return void textInFile(file, true);
  } catch {
    return `data is not UTF-8; save ${file.name ?? "the file"} in that encoding`;
  }
}

export function problemOf({ mediaType, data, url }: FilePart): string | undefined {
  if (!MEDIA_TYPE.test(mediaType)) return "mediaType must be a media type, such as image/png";
  if (url !== undefined) return /^https?:\/\//i.test(url) && URL.canParse(url) ? undefined : "url must be an HTTP URL";
  if (!data) return "data is empty";
  return /[^A-Za-z0-9+/=]/.test(data) ? 'data must be base64, with no line breaks and no "data:" before it' : undefined;
}
