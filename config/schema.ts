import { z } from "zod";
import { approvalSetting } from "../protocol/conditions/approval.js";
import { DEFAULT_MAX_PAYLOAD } from "../protocol/json.js";
import { ISOLATIONS } from "../protocol/plugin/placement.js";
import { host } from "../protocol/settings/hosts.js";
import { duration, period, size } from "../protocol/settings/schemas.js";
import { AuthSettings } from "./auth.js";
import { NatsSettings } from "./nats.js";
import { ScheduleSettings } from "./schedules.js";

const count = z.int().positive();
const names = z.array(z.string().min(1));

export const LogLevel = z.enum(["trace", "debug", "info", "warn", "error", "silent"]);
export type LogLevel = z.infer<typeof LogLevel>;

export const Name = z
  .string()
  .max(200)
  .regex(/^[^\s*#\p{Cc}]+$/u, "a name cannot be empty, or hold spaces, * or #");

export const Budget = z.strictObject({ steps: count, tokens: count, cost: z.number().positive() }).partial();

export const Permissions = z
  .strictObject({
    read: names,
    write: names,
    network: z.union([z.boolean(), z.array(host)]).describe("All of the network, or TCP to these hosts"),
    env: names,
    call: names,
    events: names.describe("The core's events about users that it may hear"),
    store: names.describe("Spaces besides its own, such as users/$user; it needs call: [store] too"),
    provide: names.describe("Services that it may provide besides the one with its own name"),
    addons: z.boolean().describe("Native addons, inside the sandbox"),
    spawn: z.boolean(),
  })
  .partial();
export type Permissions = z.infer<typeof Permissions>;

const Dependencies = z.union([
  z.record(z.string(), z.string()),
  names.transform((list) => Object.fromEntries(list.map((name) => [name, "*"]))),
]);

/** A plugin by name, or a whole entry written in place. Entries are checked one by one, so that all faults show. */
const NameOrEntry = z.unknown();

/** The keys of a plugin or agent that the core reads. With `mode` or `model`, all others are its config. */
export const Settings = z.strictObject({
  use: z.unknown().optional().describe("A built-in, a ./path, an npm package or a discovered plugin"),
  mode: z.string().optional().describe("A built-in coordinator, or the ./path or package of your own"),
  config: z.unknown().optional(),
  description: z.string().optional().describe("Tells a model what it does when it is a tool"),
  enabled: z.boolean().optional(),
  expose: z.boolean().default(false).describe("Lets clients of `conclave serve` call it"),
  isolation: z.enum(ISOLATIONS).optional(),
  concurrency: z.enum(["serial", "parallel"]).optional(),
  workers: count.max(256).default(1),
  warm: z.boolean().optional().describe("Sets it up at start, not on first use"),
  timeout: duration.optional(),
  startTimeout: duration.optional(),
  idleTimeout: duration.default(60_000),
  grace: duration.default(1000).describe("How long a worker may ignore an abort before it is killed"),
  maxMemory: size.default(256 * 2 ** 20),
  maxInFlight: count.optional(),
  maxQueue: z.int().nonnegative().optional(),
  idempotent: z.boolean().optional().describe("Safe to run again, as after a crash"),
  permissions: Permissions.optional(),
  group: Name.optional().describe("With NATS: hosted by `conclave worker --group`"),
  dependencies: Dependencies.optional(),
  middleware: z.array(NameOrEntry).default([]),
  priority: z.number().default(0).describe("Of its event subscriptions; higher runs first"),
  logLevel: LogLevel.optional(),
  budget: Budget.optional(),
  approval: approvalSetting
    .default(false)
    .describe("Each call, or each that meets `when`, waits for `conclave approve`"),
});
export type Settings = z.infer<typeof Settings>;

export const Limits = z.strictObject({
  payload: size.default(DEFAULT_MAX_PAYLOAD),
  hops: count.max(500).default(32),
  queue: z.int().nonnegative().default(10_000),
});
export type Limits = z.infer<typeof Limits>;

const Entries = z.record(z.string(), z.unknown()).nullish();

export const Config = z.strictObject({
  entry: z.string().optional().describe("Takes the input when no agent is named; by default, main"),
  nats: NatsSettings.nullish(),
  auth: AuthSettings.optional().describe("Lets customers and staff use `conclave serve` with tokens of their own"),
  store: NameOrEntry.optional(),
  record: z.boolean().optional().describe("Journals every run; by default, unless the store is memory"),
  retention: period.default(30 * 864e5).describe("How long finished runs are kept"),
  pausedReply: z.string().min(1).optional().describe("What a chat or MCP client is told when its run pauses"),
  lib: names.default([]).describe("Folders of the project's code that every plugin may import"),
  discover: z.strictObject({ folders: names.default([]), packages: z.boolean().default(true) }).prefault({}),
  middleware: z.array(NameOrEntry).default([]),
  budget: Budget.optional().describe("For each run"),
  limits: Limits.prefault({}),
  drain: duration.default(30_000).describe("How long calls in flight get on a reload or close"),
  logLevel: LogLevel.optional(),
  mcpServers: Entries.describe("MCP servers as desktop clients write them; each becomes a plugin"),
  schedules: z.record(Name, ScheduleSettings).nullish().describe("Runs that `serve` and `worker` start at set times"),
  plugins: Entries,
  agents: Entries,
});
export type Config = z.infer<typeof Config>;

/** A plugin folder's manifest.json, or the `conclave` key of a package.json over that package's own fields. */
export const Manifest = z.strictObject({
  $schema: z.string().optional(),
  name: Name,
  version: z.string().optional(),
  description: z.string().optional(),
  entry: z.string(),
  permissions: Permissions.optional(),
  dependencies: Dependencies.optional(),
  enabled: z.boolean().default(true),
  // These fields are for readers only; Conclave does not use them.
  author: z.unknown().optional(),
  license: z.unknown().optional(),
  homepage: z.unknown().optional(),
  repository: z.unknown().optional(),
  keywords: z.unknown().optional(),
});
export type Manifest = z.infer<typeof Manifest>;
