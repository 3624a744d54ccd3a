import type { Json, JsonObject } from "./json.js";

/** `arguments` is the text as the model wrote it, which may be malformed. */
export type ToolCall = { id: string; name: string; arguments: string; metadata?: JsonObject };

export type ModelMessage =
  | { role: "system" | "user"; content: string }
  | { role: "assistant"; content: string; reasoning?: string; toolCalls?: ToolCall[]; metadata?: JsonObject }
  | { role: "tool"; id: string; name: string; content: Json; isError?: boolean };

export type ToolSpec = { name: string; description?: string; input: JsonObject };

/** The input of a model plugin. It reports its own usage, and streams text when its caller listens. */
export type ModelRequest = {
  messages: ModelMessage[];
  tools?: ToolSpec[];
  /** Asks for JSON that fits this JSON Schema. */
  schema?: JsonObject;
  temperature?: number;
  maxTokens?: number;
};

/** The output of a model plugin. A reply that was cut off is an error, never one of these. */
export type ModelReply = { text: string; reasoning?: string; toolCalls?: ToolCall[]; metadata?: JsonObject };

/** A model plugin that can embed takes this too, and answers `{ vectors }`. */
export type EmbedRequest = { embed: string[] };
export type EmbedReply = { vectors: number[][] };
