import type { ErrorData } from "../errors.js";
import type { Json, JsonObject } from "../json.js";

/** The fields of each type of chunk. A program that reads types of its own adds them to this interface. */
export interface ChunkTypes {
  text: { text: string };
  reasoning: { text: string };
  /** `arguments` is as the model wrote it. */
  "tool-call": { id: string; name: string; arguments: string };
  "tool-result": { id: string; name: string; output?: Json; error?: ErrorData };
  /** What was streamed before came from an agent that failed or handed off. */
  reroute: { agent: string };
}

/** A chunk of any type, as a plugin may write it. */
export type AnyChunk = { type: string; text?: string } & JsonObject;

/** A piece of a streamed answer. A test of `type` narrows it. */
export type Chunk = { [T in keyof ChunkTypes]: { type: T } & ChunkTypes[T] & AnyChunk }[keyof ChunkTypes];
