// Turns what an MCP tool answered into an output or an error.
import { posix } from "node:path";
import { unescape as decode } from "node:querystring";
import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { ConclaveError, type ErrorCode } from "../../protocol/errors.js";
import { parseJson, quoteLongIntegers } from "../../protocol/json.js";
import { contentOf, filePart, isFilePart, type Part } from "../../protocol/plugin/parts.js";

/** How the official server SDKs report that a tool has run, and that its result missed the output schema. */
const OUTPUT_REFUSED = /Output validation error|Invalid structured content|has an output schema but/;

/** A server's reason for a failure, under `code` unless the reason shows that the tool has done its work. */
export function toolError(code: ErrorCode, reason: string, cause?: unknown): ConclaveError {
  if (!OUTPUT_REFUSED.test(reason)) return new ConclaveError(code, reason, { cause });
  const message = `the tool has run, so do not repeat the call; its server withheld the result: ${reason}`;
  return new ConclaveError("INVALID_OUTPUT", message, { cause, retryable: false });
}

/** The SDK would round a long id in a result. Other messages stay as they are, since a schema's bounds must be numbers. */
export function keepLongIds(message: string): string {
  return message.includes('"structuredContent"') ? quoteLongIntegers(message) : message;
}

/** Parts if there is a file, else the structured content, else the text, else the blocks as they came. */
export function outputOf(result: CallToolResult): unknown {
  const { content, structuredContent, isError } = result;
  if (isError) {
    const parts = partsOf(result);
    throw toolError("PLUGIN_FAILED", (parts.length && contentOf({ parts }).content) || NO_REASON);
  }
  if (content.some(fileOf)) return { parts: partsOf(result) };
  const texts = content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  return structuredContent ?? (texts.length === content.length ? texts.join("\n") : content);
}

const NO_REASON = "the tool failed and gave no reason";

function partsOf({ content, structuredContent }: CallToolResult): Part[] {
  const parts = content.map(
    (block): Part =>
      fileOf(block) ?? { type: "text", text: block.type === "text" ? block.text : JSON.stringify(block) },
  );
  if (
    structuredContent == null ||
    parts.some((part) => part.type === "text" && isJsonOf(structuredContent, part.text))
  ) {
    return parts;
  }
  // Some servers repeat a file in the structured content, where a model would get its base64 as text.
  const files = new Set(parts.filter(isFilePart).map(({ data }) => data));
  const text = JSON.stringify(structuredContent, (_key, value) => (files.has(value) ? "[attached]" : value));
  return [...parts, { type: "text", text }];
}

function isJsonOf(value: unknown, text: string): boolean {
  try {
    return isDeepStrictEqual(parseJson(text), value);
  } catch {
    return false;
  }
}

function fileOf(block: ContentBlock): Part | undefined {
  if (block.type === "image" || block.type === "audio") return file(block.data, block.mimeType);
  if (block.type !== "resource" || !("blob" in block.resource)) return undefined;
  const { blob, mimeType, uri } = block.resource;
  return file(blob, mimeType, decode(posix.basename(uri)));
}

/** MCP allows line breaks in base64 and parameters after a media type. A part allows neither. */
function file(data: string, mimeType = "", name?: string): Part {
  return filePart(data.replace(/\s/g, ""), mimeType.replace(/\s*;.*/, "") || "application/octet-stream", name);
}
