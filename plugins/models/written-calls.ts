import { randomUUID } from "node:crypto";
import type { LanguageModelV3ToolCall } from "@ai-sdk/provider";
import { isJsonObject } from "../../protocol/json.js";
import type { ToolSpec } from "../../protocol/plugin/model.js";
import { quoteArguments } from "./arguments.js";
import { shortId } from "./prompt-quirks.js";

type Call = { toolName: string; input: string };

/** Reads the inside of a `<tool_call>` tag. Returns undefined if it is malformed. */
export function readWrittenCall(text: string, tools: ToolSpec[]): LanguageModelV3ToolCall | undefined {
  const call = readXml(text.trim(), tools) ?? readJson(text);
  return call && { type: "tool-call", toolCallId: shortId(randomUUID()), ...call };
}

/** The Hermes format: `{"name": "f", "arguments": {...}}`. Llama's models write `parameters`. */
function readJson(text: string): Call | undefined {
  try {
    const renamed = text.replace(/^(\s*\{\s*"name"\s*:\s*"[^"]*"\s*,\s*)"parameters"/, '$1"arguments"');
    const { name, arguments: input = "{}" } = JSON.parse(quoteArguments(renamed)) as Record<string, unknown>;
    return typeof name === "string" && typeof input === "string" ? { toolName: name, input } : undefined;
  } catch {
    return undefined;
  }
}

/** Qwen's format: `<function=f><parameter=key>value</parameter></function>`. Only the schema tells 7 from "7". */
function readXml(text: string, tools: ToolSpec[]): Call | undefined {
  const toolName = /^<function=([^>]+)>/.exec(text)?.[1];
  if (!toolName || !text.endsWith("</function>")) return undefined;
  const properties = tools.find(({ name }) => name === toolName)?.input.properties;
  const fields: string[] = [];
  for (const parameter of text.split("<parameter=").slice(1)) {
    const [, key, value] = /^([^>]+)>\n?(.*?)\n?<\/parameter>/s.exec(parameter) ?? [];
    if (key === undefined || value === undefined) return undefined;
    const schema = isJsonObject(properties) ? properties[key] : undefined;
    const isText = isJsonObject(schema) && [schema.type].flat().includes("string");
    fields.push(`${JSON.stringify(key)}:${isText || !isJson(value) ? JSON.stringify(value) : value}`);
  }
  return { toolName, input: `{${fields.join(",")}}` };
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
