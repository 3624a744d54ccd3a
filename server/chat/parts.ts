import { ConclaveError } from "../../protocol/errors.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import {
  type Content,
  checkParts,
  contentOf,
  type FilePart,
  filePart,
  type Part,
} from "../../protocol/plugin/parts.js";

const DATA_URL = /^data:([^;,]+)[^,]{0,200};base64,/i;

export function contentFrom(parts: Part[]): Content {
  return parts.length ? contentOf({ parts }) : { content: "" };
}

/** A client keeps a message whose file was refused, and sends it with every later one. Its placeholder is enough. */
export function withoutRefusedFiles(said: Utterance): Utterance {
  try {
    checkParts(said.parts ?? []);
    return said;
  } catch {
    return { role: said.role, content: said.content };
  }
}

/** A file that a client gives as a URL. `field` names it in the error. */
export function fileFrom(url: string, field: string, mediaType: string, name?: string): FilePart {
  const [head, declared] = DATA_URL.exec(url) ?? [];
  if (head && declared) return filePart(url.slice(head.length), declared, name);
  if (!/^https?:/i.test(url)) throw badMessages(`${field} must be an HTTP URL, or a data: URL in base64`);
  return { type: mediaType.startsWith("image/") ? "image" : "file", mediaType, ...(name && { name }), url };
}

export function badMessages(problem: string): ConclaveError {
  return new ConclaveError("INVALID_INPUT", `messages: ${problem}`);
}
