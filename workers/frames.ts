// What the host and a guest say to each other: one JSON array a line. An empty line is a ping, answered with another.

import { z } from "zod";
import type { Json, JsonObject } from "../protocol/json.js";
import type { Chunk, Context } from "../protocol/plugin/context.js";
import { Coordinator, ErrorData } from "../protocol/wire/values.js";
import type { Program } from "./code/program.js";

/** The fields of a call's context. What is empty is left out, to keep the frame short. */
export type CallFields = Partial<
  Pick<
    Context,
    | "runId"
    | "conversation"
    | "user"
    | "claims"
    | "history"
    | "caller"
    | "idempotencyKey"
    | "deadline"
    | "streaming"
    | "target"
    | "tool"
    | "replaying"
    | "resuming"
  >
>;

/** Call 0 is the context of `setup` and `dispose`; handler 0 is `execute`. */
export type HostFrame =
  | [kind: "call", call: number, handler: number, payload: Json, fields: CallFields]
  | [kind: "abort", call: number, reason: ErrorData]
  | [kind: "answer", operation: number, value?: unknown]
  | [kind: "refuse", operation: number, error: ErrorData]
  | [kind: "chunk", operation: number, receipt: number, chunk: Chunk]
  | [kind: "details", operation: number, details: JsonObject]
  | [kind: "outdated", paths: string[]]
  | [kind: "comlink", message: unknown];

const id = z.int().nonnegative();
const text = z.string();
const object = z.record(text, z.custom<Json>());
// JSON writes Infinity as null.
const limit = z
  .number()
  .positive()
  .nullable()
  .transform((ms) => ms ?? Infinity);

/** A `Denial`, with what only a running plugin's refusal can say. */
const Refusal = z.object({
  grant: z.enum(["read", "write", "network", "addons", "spawn"]),
  resource: text,
  isCredential: z.boolean().optional(),
  isCode: z.boolean().optional(),
  /** The plugin tried to listen, not to connect. */
  isServer: z.boolean().optional(),
  isUnixSocket: z.boolean().optional(),
});
export type Refusal = z.infer<typeof Refusal>;

/** A failed system call, which the sandbox may have caused. `path` is a file's or a Unix socket's. */
const SystemError = z.object({ code: text, syscall: text, path: text.optional() });
export type SystemError = z.infer<typeof SystemError>;

export const Failure = ErrorData.extend({
  /** The operations whose errors this one is, or was caused by. */
  causes: z.array(id).optional(),
  stack: text.optional(),
  denial: Refusal.optional(),
  systemError: SystemError.optional(),
  /** The plugin caught that denial or system error, and then threw an error that does not hold it. */
  wasCaught: z.boolean().optional(),
});
export type Failure = z.infer<typeof Failure>;

/** A subscription, a service or a timer of a guest. `amount` is a priority or a period. */
export const Registration = z.object({
  kind: z.enum(["on", "provide", "every"]),
  name: text,
  amount: z.number().optional(),
});
export type Registration = z.infer<typeof Registration>;

/** What a guest learns by loading its plugin. */
export const Probe = z.object({
  traits: z.object({
    version: text.optional(),
    dependencies: z.record(text, text).optional(),
    hasTools: z.boolean().optional(),
    coordinator: Coordinator.optional(),
    defaults: z.object({
      timeout: limit.optional(),
      startTimeout: limit.optional(),
      warm: z.boolean().optional(),
      idempotent: z.boolean().optional(),
      concurrency: z.enum(["serial", "parallel"]).optional(),
    }),
  }),
  description: z.object({
    kind: text.optional(),
    description: text.optional(),
    version: text.optional(),
    input: object.optional(),
    output: object.optional(),
  }),
  problems: z.array(z.object({ path: z.array(z.union([text, z.number()])), message: text })),
  references: z.array(text),
  mentions: z.array(text),
  dataFiles: z.array(text),
  needsRecording: z.boolean(),
});
export type Probe = z.infer<typeof Probe>;

/** Operation 0 expects no answer. */
const guestFrames = {
  fail: z.tuple([z.literal("fail"), id, Failure]),
  operate: z.tuple([z.literal("operate"), id, id, text, z.array(z.unknown())]),
  cancel: z.tuple([z.literal("cancel"), id]),
  /** This call has got PAUSED. The operations before this frame were sent without knowing that. */
  paused: z.tuple([z.literal("paused"), id]),
  received: z.tuple([z.literal("received"), id, Failure.nullable()]),
  register: z.tuple([z.literal("register"), id, id, Registration]),
  unregister: z.tuple([z.literal("unregister"), id]),
  /** The guest is about to end. The number is that of the last call that it began. */
  leaving: z.tuple([z.literal("leaving"), id]),
  fatal: z.tuple([z.literal("fatal"), Failure]),
  // Plain values only: comlink would act on any other type of message.
  comlink: z.tuple([z.literal("comlink"), z.object({ id: text, type: z.literal("RAW"), value: z.unknown() })]),
};
/** Nearly every frame is this one. Dispatch checks its output, which leaves nothing for a schema to do. */
type Done = [kind: "done", call: number, output: Json];
export type GuestFrame = Done | z.infer<(typeof guestFrames)[keyof typeof guestFrames]>;

/** Throws unless the line is a frame that a guest may send. */
export function parseGuestFrame(line: string): GuestFrame {
  const frame = JSON.parse(line);
  if (frame[0] === "done" && frame.length === 3 && Number.isInteger(frame[1])) return frame;
  const kind: keyof typeof guestFrames = frame[0];
  return guestFrames[kind].parse(frame);
}

export interface PluginSpec {
  name: string;
  dir: string;
  config: unknown;
  maxPayload: number;
  program: Program;
}

/** comlink would lose an error's code, so a failure comes back as a value. */
export const StepResult = z.object({ value: z.unknown().optional(), failure: Failure.optional() });
export type StepResult = z.infer<typeof StepResult>;

/** What a guest exposes through comlink. The host exposes nothing. */
export interface Lifecycle {
  load(spec: PluginSpec): Promise<StepResult>;
  setup(): Promise<StepResult>;
  dispose(): Promise<StepResult>;
}
