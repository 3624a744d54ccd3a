import { z } from "zod";
import type { Json, JsonObject } from "../json.js";
import type { Outcome } from "./step.js";
import { amount, ErrorData, Spend, Usage, Utterance } from "./values.js";

export const PROTOCOL_VERSION = 1;

// Payloads are not walked here: they come out of JSON.parse, and dispatch checks their depth and size.
const json = z.unknown() as z.ZodType<Json>;
const jsonObject = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>;

/** What a call asks for, when it is not a plain request to `execute`. */
export const Operation = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("tool"), name: z.string() }),
  z.object({ kind: z.literal("service"), name: z.string(), method: z.string() }),
  z.object({ kind: z.literal("event"), name: z.string(), subscription: z.int() }),
]);
export type Operation = z.infer<typeof Operation>;

/** A process's id, which is one token of a subject. */
export const NodeId = z.string().regex(/^[\w-]{1,64}$/);

const names = z.array(z.string()).max(1000);
const count = z.int().nonnegative();
const state = z.record(z.string(), jsonObject).describe("The run's scratch space, by plugin");

export const outcomes = z.array(
  z.looseObject({ id: z.string(), step: z.looseObject({ key: z.string(), path: names }) }),
) as z.ZodType<unknown> as z.ZodType<Outcome[]>;

/** A request that one plugin made to another. */
export const SeenRequest = z.object({
  from: z.string(),
  to: z.string(),
  tool: z.string().optional(),
  input: json,
  error: ErrorData.optional(),
});
export type SeenRequest = z.infer<typeof SeenRequest>;

const envelope = {
  v: z.literal(PROTOCOL_VERSION),
  id: z.string().min(1).max(256),
  from: z.string().default(""),
  to: z.string().default(""),
  payload: json.optional(),
  sender: NodeId.optional().describe("The process that sent it, if that has an inbox"),
  body: z
    .object({ id: count, bytes: count })
    .optional()
    .describe("Stands in for a message too large for the server, which is fetched from `sender`"),
};

const outbound = {
  ...envelope,
  operation: Operation.optional(),
  runId: z.string().optional(),
  conversation: z.string().optional(),
  user: z.string().optional(),
  claims: jsonObject.optional().describe("What the sender has verified about the user"),
  traceparent: z.string().optional(),
  timeout: amount.optional().describe("Milliseconds left until the deadline, since two machines' clocks differ"),
  path: names.optional().describe("The plugins that led to this call"),
};

const seq = count.optional().describe("Its place among the messages that answer one request");

export const Request = z.object({
  ...outbound,
  kind: z.literal("request"),
  history: z.array(Utterance).optional(),
  stream: z.boolean().optional().describe("The sender wants chunks"),
  detached: z.boolean().optional().describe("Nobody waits for the output"),
  holding: names.optional().describe("The serial plugins that wait for this call"),
  elapsed: z.array(amount).optional().describe("Milliseconds since each plugin in `path` was called"),
  runUsage: Usage.optional(),
  budget: z.object({ steps: amount, tokens: amount, cost: amount }).partial().optional().describe("What is left"),
  key: z.string().optional().describe("With `runId`, the same on every attempt of this step"),
  journal: z.enum(["new", "resume", "replay"]).optional().describe("How to record the calls below it"),
  state: state.optional(),
  ceiling: amount
    .nullable()
    .optional()
    .describe("Like `timeout`, but without the plugin's own; null for none. The sender takes `waiting` notices"),
  attempt: count.optional().describe("How often the run has been started. It fences the steps that are written"),
  progress: outcomes.optional().describe("The `progress` of an earlier try of this call"),
  reports: z.boolean().optional().describe("The sender may send it again, and takes `progress` notices"),
  inherited: outcomes.optional().describe("The effects of the calls that this one takes over from"),
  stepBodies: z
    .array(z.object({ field: z.enum(["progress", "inherited"]), id: count, bytes: count }))
    .optional()
    .describe("Stand in for those fields if they are large. Each is a `progress` notice, fetched like a `body`"),
  approved: z.boolean().optional().describe("Somebody has approved this call"),
  repeat: z.boolean().optional().describe("Whether an earlier attempt was lost, and may have run"),
  rehearsal: z.boolean().optional().describe("The run is an evaluation's, so staff must not hear of it"),
});
export type Request = z.infer<typeof Request>;

/** Without a `topic`, a call that gets no answer. With one, a notice between processes; see nats/notices.ts. */
export const Notify = z.object({
  ...outbound,
  kind: z.literal("notify"),
  topic: z.string().optional(),
  replyTo: z.string().optional(),
  seq,
});
export type Notify = z.infer<typeof Notify>;

export const Response = z.object({
  ...envelope,
  kind: z.literal("response"),
  replyTo: z.string(),
  seq,
  error: ErrorData.optional(),
  details: jsonObject.optional(),
  usage: Spend.optional().describe("What no `usage` notice has told"),
  state: state.optional(),
  hasEffects: z.boolean().optional().describe("A call below it has had an effect or may have"),
  progress: outcomes.optional().describe("The effects below it and, if it failed, all that a retry need not repeat"),
});
export type Response = z.infer<typeof Response>;

/** A call as it is written down between processes. Inside one it is a `Call`, and is never serialised. */
export const Message = z.discriminatedUnion("kind", [Request, Notify, Response]);
export type Message = z.infer<typeof Message>;

/** What a journal tells the process that takes one of its calls. */
export type Handover = Pick<Request, "journal" | "attempt" | "progress" | "inherited">;
