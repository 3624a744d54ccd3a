import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/server";
import { isJsonObject, type Json } from "../protocol/json.js";
import { isMultipart, type Multipart, type Part, problemOf } from "../protocol/plugin/parts.js";
import { asText } from "./text.js";

/** A run's output as the content of a tool's result. */
export function toContent(output: Json): CallToolResult {
  if (isMultipart(output)) return { content: (output as Multipart).parts.map(toBlock) };
  const structuredContent = isJsonObject(output) ? output : undefined;
  return { content: [{ type: "text", text: asText(output) }], structuredContent };
}

function toBlock(part: Part, index: number): ContentBlock {
  if (part.type === "text") return { type: "text", text: part.text };
  // The run has had its effect, so a faulty file must not turn its result into an error.
  const problem = problemOf(part);
  if (problem) return { type: "text", text: `[a file is left out: its ${problem}]` };
  const { mediaType: mimeType, name = `part-${index}`, data = "", url } = part;
  if (url) return { type: "resource_link", uri: url, name, mimeType };
  if (part.type === "image") return { type: "image", data, mimeType };
  if (mimeType.startsWith("audio/")) return { type: "audio", data, mimeType };
  return { type: "resource", resource: { uri: `attachment:///${encodeURIComponent(name)}`, mimeType, blob: data } };
}
