// The values that every boundary carries: a worker's frames, NATS messages and the HTTP API. Code that runs beside a
// plugin imports only their types, so that it does not load zod.
import { z } from "zod";
import { ERROR_CODES } from "./error-codes.js";

export const amount = z.number().nonnegative();

/** An error as it travels in a message or stands in a Result. */
export const ErrorData = z.object({
  code: z.enum(ERROR_CODES),
  message: z.string(),
  /** Present when it overrides what the code implies. */
  retryable: z.boolean().optional(),
  /** Milliseconds to wait before trying again. */
  retryAfter: amount.optional(),
  /** How often the `retry` middleware tried the call before it gave up. No other `retry` tries it again. */
  tries: z.int().positive().optional(),
});
export type ErrorData = z.infer<typeof ErrorData>;

/** `cost` is present once a model with prices has answered. */
export const Usage = z.object({ inputTokens: amount, outputTokens: amount, cost: amount.optional() });
export type Usage = z.infer<typeof Usage>;

/** What a plugin reports as used. A step is one request to a model. */
export const Spend = Usage.extend({ steps: amount }).partial();
export type Spend = z.infer<typeof Spend>;

const Part = z.union([
  z.object({ type: z.literal("text"), text: z.string() }),
  z
    .object({
      type: z.enum(["image", "file"]),
      mediaType: z.string(),
      name: z.string().optional(),
      data: z.string().optional(),
      url: z.string().optional(),
    })
    .refine(({ data, url }) => (data === undefined) !== (url === undefined), "needs either data or url"),
]);

/** Something said earlier in a conversation, given by the caller. A user's message with files has `parts` too. */
export const Utterance = z.object({
  role: z.enum(["user", "assistant"]),
  content: z.string(),
  parts: z.array(Part).optional(),
});
export type Utterance = z.infer<typeof Utterance>;

export const Coordinator = z
  .object({ forwards: z.boolean(), converses: z.boolean(), usesStore: z.boolean() })
  .partial();
