import type { Json, JsonObject } from "../json.js";
import type { Part } from "./parts.js";

/**
 * `arguments` is the text as the model wrote it, which may be malformed. Here and in a reply, `metadata` belongs to the
 * model plugin, which needs it back unchanged (signed reasoning, for one).
 */
export type ToolCall = { id: string; name: string; arguments: string; metadata?: JsonObject };

/** A message with files has `parts`. Its `content` then has a placeholder for each file, for a model that takes none. */
export type ModelMessage =
  | { role: "system" | "user"; content: string; parts?: Part[] }
  | { role: "assistant"; content: string; reasoning?: string; toolCalls?: ToolCall[]; metadata?: JsonObject }
  | { role: "tool"; id: string; name: string; content: Json; parts?: Part[]; isError?: boolean };

export type ToolSpec = { name: string; description?: string; input: JsonObject };

/** The input of a model plugin. It reports its own usage, and streams text when its caller listens. */
export type ModelRequest = {
  messages: ModelMessage[];
  tools?: ToolSpec[];
  /** Asks for JSON that fits this JSON Schema. */
  schema?: JsonObject;
  temperature?: number;
  maxTokens?: number;
  /** Says that the caller has counted this request as a step. Otherwise the model plugin does. */
  counted?: boolean;
};

/** The output of a model plugin. A reply that was cut off is an error, never one of these. */
export type ModelReply = { text: string; reasoning?: string; toolCalls?: ToolCall[]; metadata?: JsonObject };

/** A model plugin that can embed takes this too, and answers `{ vectors }`. */
export type EmbedRequest = { embed: string[] };
export type EmbedReply = { vectors: number[][] };

/**
 * The input of a compaction plugin, when an agent's memory is past its limit. `turns` are oldest first, at most `keep`
 * of them fit, and `model` is the agent's own.
 */
export type CompactRequest = { turns: ModelMessage[][]; notes?: string; keep: number; model: string };

/** How many of the latest turns to keep, and the notes that stand in for all the others. */
export type CompactReply = { keep?: number; notes?: string };

export type Recalled = { text: string; score: number };

/** The input of a plugin that merges recalled memories into an agent's context. It answers `{ messages }`. */
export type MergeRequest = { messages: ModelMessage[]; memories: Recalled[] };
