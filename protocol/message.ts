import { z } from "zod";
import { ERROR_CODES } from "./errors.js";
import type { Json, JsonObject } from "./json.js";

export const PROTOCOL_VERSION = 1;

// Payloads are not walked here: they come out of JSON.parse, and dispatch checks their depth and size.
const json = z.unknown() as z.ZodType<Json>;
const jsonObject = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>;
const amount = z.number().nonnegative();

export const ErrorData = z.object({
  code: z.enum(ERROR_CODES),
  message: z.string(),
  retryable: z.boolean().optional(),
  retryAfter: amount.optional(),
});

export const Spend = z.object({ inputTokens: amount, outputTokens: amount, cost: amount, steps: amount }).partial();

export const Utterance = z.object({ role: z.enum(["user", "assistant"]), content: z.string() });

/** What a call asks for, when it is not a plain request to `execute`. */
export const Operation = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("tool"), name: z.string() }),
  z.object({ kind: z.literal("service"), name: z.string(), method: z.string() }),
  z.object({ kind: z.literal("event"), name: z.string(), subscription: z.int() }),
]);
export type Operation = z.infer<typeof Operation>;

const envelope = { v: z.literal(PROTOCOL_VERSION), id: z.string().min(1), from: z.string(), to: z.string() };

const outbound = {
  ...envelope,
  payload: json.optional(),
  operation: Operation.optional(),
  runId: z.string().optional(),
  conversation: z.string().optional(),
  user: z.string().optional(),
  traceparent: z.string().optional(),
  /** Milliseconds left until the deadline, since two machines' clocks differ. */
  timeout: amount.optional(),
  path: z.array(z.string()).optional(),
};

export const Request = z.object({ ...outbound, kind: z.literal("request"), history: z.array(Utterance).optional() });
export type Request = z.infer<typeof Request>;

/** With `replyTo`, it is about that request: a cancellation, or a chunk of its answer. */
export const Notify = z.object({ ...outbound, kind: z.literal("notify"), replyTo: z.string().optional() });
export type Notify = z.infer<typeof Notify>;

export const Response = z.object({
  ...envelope,
  kind: z.literal("response"),
  replyTo: z.string(),
  payload: json.optional(),
  error: ErrorData.optional(),
  details: jsonObject.optional(),
  usage: Spend.optional(),
});
export type Response = z.infer<typeof Response>;

/** A call as it is written down between processes. Inside one it is a `Call`, and is never serialised. */
export const Message = z.discriminatedUnion("kind", [Request, Notify, Response]);
export type Message = z.infer<typeof Message>;
