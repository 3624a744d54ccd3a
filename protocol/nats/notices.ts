import { z } from "zod";
import type { Chunk, Description } from "../plugin/context.js";
import { NodeId, type Notify, outcomes, PROTOCOL_VERSION, SeenRequest } from "../wire/message.js";
import { Coordinator, ErrorData, Spend } from "../wire/values.js";

/** Milliseconds between pulses, and between a caller's checks. Waits are counted in ticks, so a stall ages nothing. */
export const TICK = 500;

const count = z.int().nonnegative();
const nothing = z.null().optional();
const progress = z.object({ round: count, calls: z.record(z.string(), count) });
const schema = z.record(z.string(), z.unknown()).optional();
const text = z.string().optional();

export const Offer = z.object({
  name: z.string(),
  kind: text,
  description: text,
  version: text,
  input: schema,
  output: schema,
  hasTools: z.boolean().optional(),
  coordinator: Coordinator.optional(),
  timeout: z.number().positive().nullable().optional().describe("Its default; null for none"),
  approval: z.boolean().optional().describe("Each call must be approved, whatever the caller's config says"),
  idempotent: z
    .boolean()
    .optional()
    .describe("If false, a lost call is not repeated, whatever the caller's config says"),
  stamp: z
    .object({ code: text, env: z.string(), sources: z.record(z.string(), z.string()).optional() })
    .optional()
    .describe("Hashes of its code and its variables. An approval covers only the ones that it was asked for with"),
  services: z.array(z.string()).optional(),
  subscriptions: z.array(z.object({ event: z.string(), subscription: count, priority: z.number() })).optional(),
});
export type Offer = Omit<z.infer<typeof Offer>, keyof Description> & Omit<Description, "tools">;

export const Announcement = z.object({
  plugins: z.array(Offer),
  groups: z.array(z.string()).default([]),
  failed: z.array(z.string()).optional().describe("Those of its plugins that cannot start just now"),
  host: text,
  pid: count.optional(),
  startedAt: z.number().optional(),
  draining: z.boolean().optional(),
  takesRuns: z.boolean().optional(),
  checks: z.boolean().optional().describe("It answers `check`, and takes arrays of requests and `body`"),
  reconnects: count.optional(),
});
export type Announcement = Omit<z.infer<typeof Announcement>, "plugins"> & { plugins: Offer[] };

/** The payload of a notify, by its topic. */
export const NOTICES = {
  chunk: z.looseObject({ type: z.string() }) as z.ZodType as z.ZodType<Chunk>,
  usage: Spend,
  waiting: z.boolean(),
  progress: outcomes,
  called: SeenRequest,
  redirect: z.object({ node: NodeId.optional() }),
  cancel: ErrorData,
  ack: count,
  resend: count,
  check: progress,
  status: progress,
  backlog: nothing,
  steal: count,
  hello: Announcement as z.ZodType<Announcement>,
  pulse: nothing,
  bye: z.object({ clean: z.boolean().default(false) }).prefault({}),
  roll: nothing,
  stop: z.string(),
  census: nothing,
  keeper: z.object({ owner: z.string(), host: z.string(), pid: count }),
};

export type Topic = keyof typeof NOTICES;
export type PayloadOf<T extends Topic> = z.infer<(typeof NOTICES)[T]>;

/** A notify whose payload has been checked. */
export type Notice<T extends Topic = Topic> = {
  [K in T]: Omit<Notify, "topic" | "payload"> & { topic: K; payload: PayloadOf<K> };
}[T];

/** `about` names the plugin, and the request, that it concerns. Nothing answers a notice by its id. */
export function notice<T extends Topic>(
  sender: string,
  topic: T,
  payload: PayloadOf<T>,
  about?: Partial<Pick<Notify, "to" | "replyTo" | "seq">>,
): Notify {
  return { v: PROTOCOL_VERSION, id: topic, kind: "notify", sender, topic, payload, ...about } as Notify;
}
