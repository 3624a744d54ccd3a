import { z } from "zod";
import { ISOLATIONS } from "../protocol/plugin/placement.js";
import { duration } from "../protocol/settings/schemas.js";
import { ErrorData, Usage, Utterance } from "../protocol/wire/values.js";
import { ROLES } from "./identity/caller.js";

/** The schemas that the OpenAPI document lists by name. */
export const components = z.registry<{ id: string }>();

export function named<T extends z.ZodType>(id: string, schema: T): T {
  components.add(schema, { id });
  return schema;
}

export const Id = z.string().min(1).max(512);
export const Time = z.number().describe("Milliseconds since the epoch");
const Fields = z.record(z.string(), z.unknown());
const names = z.array(z.string());

export const Problem = named("Error", ErrorData);
export const Failure = named("Failure", z.object({ error: Problem }));
const Used = named("Usage", Usage);

const outcome = { runId: z.string(), details: Fields, usage: Used };
export const Result = named(
  "Result",
  z.discriminatedUnion("ok", [
    z.object({ ...outcome, ok: z.literal(true), output: z.unknown() }),
    z.object({ ...outcome, ok: z.literal(false), error: Problem }),
  ]),
);

const timeout = duration.optional().describe("Milliseconds, or text such as 30s");

export const StartRun = named(
  "StartRun",
  z.strictObject({
    input: z.unknown().refine((input) => input !== undefined, "is required"),
    agent: z.string().optional().describe("By default, the entry agent"),
    mode: z.enum(["wait", "stream", "queue"]).default("wait"),
    runId: Id.optional().describe("Names the run, as the Idempotency-Key header does"),
    conversation: Id.optional(),
    user: Id.optional(),
    history: z.array(Utterance).optional().describe("Earlier messages, in place of the stored conversation"),
    timeout,
  }),
);

export const Resume = named(
  "Resume",
  z.strictObject({
    mode: z.enum(["wait", "stream"]).default("wait"),
    force: z.boolean().optional().describe("Goes on even though the config or the code has changed"),
    timeout,
  }),
);

export const Approve = named(
  "Approve",
  Resume.extend({
    approval: z.string().optional().describe("Which one, if several are pending"),
    all: z.boolean().optional().describe("Decides all that are pending"),
    reject: z.boolean().optional(),
    reason: z.string().max(10_000).optional(),
    input: z.unknown().optional().describe("Replaces the call's input, if it fits the callee's schema"),
    by: Id.optional().describe("Who decides, as the operator says. Anybody else is named by their token"),
  }),
);

export const Status = z.enum(["queued", "running", "interrupted", "paused", "done", "failed", "cancelled"]);

export const Page = z.strictObject({
  limit: z.coerce.number().int().min(1).max(500).default(50),
  after: z.coerce.number().int().optional().describe("The `next` of the previous page"),
});
const Moment = z
  .string()
  .transform((text) =>
    /^\d+$/.test(text) ? Number(text) : /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : Number.NaN,
  )
  .refine(Number.isFinite, "must be a date such as 2026-03-01 or 2026-03-01T08:00Z, or milliseconds since the epoch");

export const TotalsFilter = z.strictObject({ agent: z.string(), since: Moment, until: Moment }).partial();
export const RunFilter = Page.extend({
  ...TotalsFilter.shape,
  status: Status.optional(),
  user: Id.optional(),
  conversation: Id.optional(),
  answeredBy: z.string().optional().describe("The agent that a router gave the message to"),
  decidedBy: z.string().optional().describe("The router's step that decided, such as classifier or fallback"),
  label: z.string().optional(),
  words: z.string().max(200).optional().describe("Words that the input must all hold"),
});

export const Route = named(
  "Route",
  z.object({
    agent: z.string().nullable(),
    by: z.string(),
    label: z.string().nullable(),
    confidence: z.number().optional(),
  }),
);

const Percentiles = z.object({ p50: z.number(), p95: z.number() }).optional();
export const Totals = named(
  "Totals",
  z.object({
    days: z.array(
      z.object({
        day: z.string().describe("In UTC"),
        ...{ runs: z.int(), failures: z.int(), fallbacks: z.int(), waits: z.int() },
        routes: z.record(z.string(), z.int()).describe("The runs that each agent took from a router"),
        waitTime: Percentiles.describe("Milliseconds, of the runs that went on after a pause"),
        latency: Percentiles.describe("Milliseconds, of the runs that are done, without their waits"),
        ...{ inputTokens: z.number(), outputTokens: z.number(), cost: z.number() },
      }),
    ),
  }),
);
export type Totals = z.infer<typeof Totals>;

export const Receipt = named("Receipt", z.object({ runId: z.string(), status: Status }));

const Decision = named(
  "Decision",
  z.object({
    outcome: z.enum(["approved", "rejected", "answered", "expired", "elapsed"]),
    approved: z.boolean().optional(),
    by: z.string().optional(),
    at: Time,
    reason: z.string().optional(),
    input: z.unknown().optional().describe("The approver's edit"),
    answer: z.unknown().optional(),
    message: z.string().optional().describe("The run id of the message that gave the answer"),
  }),
);

export const Wait = named(
  "Wait",
  z.object({
    id: z.string(),
    kind: z.enum(["approval", "question", "timer"]),
    runId: z.string(),
    agent: z.string(),
    user: z.string().optional(),
    conversation: z.string().optional(),
    plugin: z.string().describe("What waits, or would be called"),
    label: z.string().optional().describe("The stage or tool"),
    tool: z.string().optional(),
    createdAt: Time,
    dueAt: Time.optional().describe("When it ends by itself"),
    input: z.unknown().optional().describe("Of an approval"),
    usedAt: Time.optional().describe("When the approved call was made"),
    text: z.string().optional().describe("Of a question"),
    to: z.enum(["user", "staff"]).optional(),
    schema: Fields.optional(),
    decision: Decision.optional(),
    erasedAt: Time.optional().describe("When its conversation was deleted, and with it the run and all text"),
    idempotencyKey: z.string().optional().describe("Once it is erased: the key of its call"),
    succeeded: z.boolean().optional().describe("Once an approval is erased: whether its call had succeeded"),
  }),
);
export type Wait = z.infer<typeof Wait>;

export const Approval = named("Approval", Wait.extend({ input: z.unknown() }));
export type Approval = z.infer<typeof Approval>;

const run = {
  id: z.string(),
  agent: z.string(),
  status: Status,
  conversation: z.string().optional(),
  user: z.string().optional(),
  attempts: z.int(),
  startedAt: Time,
  endedAt: Time.optional(),
  waited: z.number().optional().describe("Milliseconds that it spent paused before it went on"),
  idle: z.number().optional().describe("Milliseconds that it lay stopped before it was resumed"),
  route: Route.optional(),
};

export const RunSummary = named(
  "RunSummary",
  z.object({ ...run, preview: z.string().describe("The start of the input"), usage: Used.optional() }),
);
export type RunSummary = z.infer<typeof RunSummary>;

export const Run = named(
  "Run",
  z.object({
    ...run,
    input: z.unknown(),
    result: Result.optional(),
    approvals: z.array(Approval),
    waits: z.array(Wait),
  }),
);
export type Run = z.infer<typeof Run>;

export const next = z.int().optional().describe("Present if there may be more");
export const Runs = named("Runs", z.object({ runs: z.array(RunSummary), next }));
export const Approvals = named("Approvals", z.object({ approvals: z.array(Approval), next }));

export const Trace = z.object({
  plugin: z.string(),
  label: z.string().optional(),
  startedAt: Time,
  duration: z.number().optional().describe("Milliseconds; absent until it has finished"),
  input: z.unknown().optional(),
  output: z.unknown().optional(),
  error: Problem.optional(),
  details: Fields.optional(),
  usage: Used.optional(),
  waits: z.array(Wait).optional(),
  get children() {
    return z.array(Trace);
  },
});
named("Trace", Trace);

export const Agent = named(
  "Agent",
  z.object({
    name: z.string(),
    description: z.string().optional(),
    input: Fields.optional().describe("JSON Schema"),
    output: Fields.optional().describe("JSON Schema"),
  }),
);
export type Agent = z.infer<typeof Agent>;
export const Agents = named("Agents", z.object({ agents: z.array(Agent) }));

export const Plugin = named(
  "Plugin",
  z.object({
    name: z.string(),
    kind: z.enum(["agent", "plugin"]),
    use: z.string(),
    version: z.string().optional(),
    description: z.string().optional(),
    state: z.string().describe("`failing` while it backs off, or its last three calls have failed"),
    reason: z.string().optional().describe("Why it failed, or what it is waiting for"),
    lastError: Problem.extend({ at: Time }).optional().describe("The latest failure of a call to it"),
    failuresInARow: z.int().describe("The calls that have failed since the last that succeeded"),
    retryAt: Time.optional().describe("While it rests after crashes or failed starts: when it may start again"),
    isolation: z.enum(ISOLATIONS),
    concurrency: z.enum(["serial", "parallel"]),
    group: z.string().optional(),
    permissions: z
      .object({
        read: names,
        write: names,
        env: names,
        call: names,
        events: names,
        store: names,
        provide: names,
        network: z.union([z.boolean(), names]),
        addons: z.boolean(),
        spawn: z.boolean(),
      })
      .optional()
      .describe("Absent for trusted code"),
    expose: z.boolean().describe("Whether clients may call it"),
    calls: names,
    middleware: names,
    stats: z.object({
      ...{ calls: z.int(), errors: z.int(), running: z.int(), waiting: z.int() },
      ...{ waitTime: z.number(), runTime: z.number() },
    }),
  }),
);
export type Plugin = z.infer<typeof Plugin>;
export const Plugins = named("Plugins", z.object({ entry: z.string(), plugins: z.array(Plugin) }));

export const Worker = named(
  "Worker",
  z.object({
    id: z.string(),
    host: z.string().optional(),
    pid: z.int().optional(),
    startedAt: Time.optional(),
    groups: names,
    plugins: names,
    failed: names.describe("Those of its plugins that cannot start just now"),
    draining: z.boolean(),
    takesRuns: z.boolean().describe("Whether it takes queued runs"),
  }),
);
export type Worker = z.infer<typeof Worker>;
export const Workers = named("Workers", z.object({ workers: z.array(Worker) }));

export const Me = named(
  "Me",
  z.object({ role: z.enum(ROLES), user: z.string().optional(), claims: Fields.optional(), expiresAt: Time.optional() }),
);

export const Health = named("Health", z.object({ status: z.literal("ok") }));
