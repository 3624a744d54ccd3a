import { z } from "zod";
import { duration, size } from "../protocol/settings/schemas.js";

const SERVER = /^((nats|tls):\/\/)?([^\s/]*@)?(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?\/?$/i;

// A variable that is unset leaves an empty string, and YAML reads a password of digits as a number.
const secret = z.union([z.string(), z.int().transform(String)]).optional();
const file = z.string().optional();

/** How to reach the server. The `nats` store takes the same keys. */
export const NatsConnection = z.strictObject({
  url: z
    .string()
    .refine(
      (url) => !url || url.split(",").every((server) => SERVER.test(server.trim())),
      "must be nats://host:port or tls://host:port, or several with commas between",
    )
    .optional(),
  namespace: z
    .string()
    .regex(/^[\w-]{1,64}$/, "must be 1 to 64 letters, digits, - or _")
    .default("default")
    .describe("Keeps deployments apart on one server"),
  token: secret,
  user: secret,
  password: secret,
  credentials: file.describe("A .creds file"),
  tls: z.union([z.boolean(), z.strictObject({ ca: file, cert: file, key: file })]).optional(),
  maxOutage: duration.default(30_000).describe("How long calls and writes wait for a server that is away"),
  replicas: z.int().min(1).max(5).optional().describe("Copies of stored data; by default one on each server, up to 3"),
  maxBytes: size.optional().describe("The most that each stream may hold; by default no limit, if the account allows"),
});

export const DEFAULT_ATTEMPTS = 5;

const Runs = z.strictObject({
  concurrency: z.int().positive().default(16).describe("Submitted runs that one worker has under way at a time"),
  attempts: z
    .int()
    .positive()
    .default(DEFAULT_ATTEMPTS)
    .describe("Tries after which a run that cannot finish is set aside"),
});

/** The `nats` key: a URL, or the same with more settings. */
export const NatsSettings = z.preprocess(
  (value) => (typeof value === "string" ? { url: value } : value),
  NatsConnection.extend({ runs: Runs.prefault({}) }),
);
export type NatsSettings = z.infer<typeof NatsSettings>;
