import { z } from "zod";

/** The `nats` key: a URL, or the same with more settings. */
export const NatsSettings = z.preprocess(
  (value) => (typeof value === "string" ? { url: value } : value),
  z.strictObject({ url: z.string().optional() }),
);
export type NatsSettings = z.infer<typeof NatsSettings>;
