import type { ConclaveError, ErrorData } from "../errors.js";
import type { Json, JsonObject } from "../json.js";
import type { Spend, Usage, Utterance } from "../wire/values.js";
import type { AnyChunk, Chunk } from "./chunks.js";
import type { HandoffMessage } from "./handoffs.js";
import type { Program, SpawnOptions } from "./program.js";
import type { ApprovalOptions, Pending, Period, QuestionOptions, SleepOptions } from "./waits.js";

export type { AnyChunk, Chunk, ChunkTypes } from "./chunks.js";
export type { Program, ProgramExit, SpawnOptions } from "./program.js";
export type { Spend, Usage, Utterance };

export type Dispose = () => void;

export type Budget = { steps?: number; tokens?: number; cost?: number };

export type Reply<T = Json> =
  | { ok: true; output: T; details: JsonObject; usage: Usage }
  | { ok: false; error: ErrorData; details: JsonObject; usage: Usage };

export type Result<T = Json> = Reply<T> & { runId: string };

/** What callers may know about a plugin. `input` and `output` are JSON Schema. */
export type Description = {
  name: string;
  /** The name that the plugin gives itself, such as `router`. */
  kind?: string;
  description?: string;
  version?: string;
  input?: JsonObject;
  output?: JsonObject;
  /** The tools of a plugin that has several, by short name. Each is called as `<plugin>.<tool>`. */
  tools?: Description[];
};

/** How a coordinator treats the plugins that it calls. With none of these, each call is a task of its own. */
export type CoordinatorTraits = {
  /** It passes the user's own message on, and follows its callees' handoffs, as a router does. */
  forwards?: boolean;
  /** An agent that it calls twice in one run remembers the first call, as when a model delegates. */
  converses?: boolean;
  /** It keeps conversations in the store, which its workers must therefore share. */
  usesStore?: boolean;
};

/** One call on the way from the run's start to this one. Times are in milliseconds. */
export type Hop = { plugin: string; startedAt: number; elapsed: number; coordinator?: CoordinatorTraits };

/** A call to a plugin that is not idempotent. With an `error`, it was rejected, or cut off and may have been made. */
export type Effect = { plugin: string; input: Json } & ({ output: Json } | { error: ErrorData });

/**
 * Another run of the conversation that stopped short, so that no agent may remember it. `agent` is where `request` was
 * sent. A run is `paused` here if it has since been resumed. One that was `interrupted` may have done more than `effects`.
 */
export type Unfinished = {
  agent: string;
  request: Json;
  status: "failed" | "cancelled" | "interrupted" | "paused";
  effects: Effect[];
};

/**
 * `effects` are those of the calls that this one, or one of its callers, has taken over from. `pending` is
 * present if other runs of the conversation are waiting, `unfinished` if some stopped short after they may have acted,
 * and `withStaff` if people have had the conversation.
 */
export type Inspection = {
  chain: Hop[];
  usage: Usage;
  runUsage: Usage;
  /** Present if the run is an evaluation's, and has no real user behind it. */
  isRehearsal?: true;
  effects: Effect[];
  pending?: Pending[];
  unfinished?: Unfinished[];
  withStaff?: HandoffMessage[];
};

export interface RequestOptions {
  /** Milliseconds. It can only shorten the deadline that the call has anyway. */
  timeout?: number;
  signal?: AbortSignal;
  /** `true` passes the callee's chunks on to this plugin's caller; a function receives them. */
  stream?: boolean | ((chunk: Chunk) => void | Promise<void>);
  /** Names the call in a recorded run, such as a stage's id. */
  step?: string;
  /** Pauses the run with PAUSED until someone approves this call. A refusal is REJECTED. */
  approval?: boolean | ApprovalOptions;
  /** Becomes the callee's `ctx.history`. */
  history?: Utterance[];
  /**
   * The call has no effect, and its answer decides what this plugin does next, as a model's does. A resumed run gets
   * the recorded answers in their order, even if the input has changed.
   */
  decision?: boolean;
  /**
   * The callee takes over from this plugin's earlier calls with the same `step`, as a fallback does. It finds their
   * effects in `ctx.inspect()`, and an identical call below it gets the earlier answer.
   */
  takesOver?: boolean;
}

export interface NextOptions extends Pick<RequestOptions, "timeout" | "signal" | "stream" | "history"> {
  /** Receives the details of the reply, which then are not passed on. */
  details?: (details: JsonObject) => void;
}

export type LogLevel = "trace" | "debug" | "info" | "warn" | "error";
/** As pino's: fields if there are any, then a message, then the values for its `%s`, `%d` and `%j`. */
export type Log = Record<LogLevel, (fieldsOrMessage: object | string, ...values: unknown[]) => void>;

/** Scratch space that lasts for one run. A plugin writes only under its own name. */
export interface RunState {
  get<T = Json>(key: string): Promise<T | undefined>;
  set(key: string, value: unknown): Promise<void>;
  /** What every plugin in the run has written, by plugin name. */
  shared(): Promise<Record<string, JsonObject>>;
}

/** Declared as a method, so that a handler may say which JSON it expects. */
export type EventHandler<C = unknown, S = unknown> = { handle(payload: Json, ctx: Context<C, S>): unknown }["handle"];

/** An object whose methods take and return JSON, or one function that serves every method. */
export type Service = object | ((method: string, args: Json[], ctx: Context) => unknown);

/** A service as its users see it: the provider may be in another process, so every method is asynchronous. */
export type ServiceClient<T> = {
  [K in keyof T]: T[K] extends (...args: infer A) => infer R ? (...args: A) => Promise<Awaited<R>> : never;
};

/**
 * All that a plugin can do, the same in every placement. `execute` and event handlers get the context of their call.
 * `setup` and `dispose` get one that belongs to no run: each request made through it starts a run of its own.
 */
export interface Context<C = unknown, S = unknown> {
  /** This plugin's name in the config. */
  readonly name: string;
  readonly config: C;
  /** What `setup` returned. Each name that uses a plugin has its own. */
  readonly self: S;
  /** The folder of the config file. */
  readonly dir: string;
  readonly log: Log;

  /** Empty outside a run, as are `caller` and `idempotencyKey`. */
  readonly runId: string;
  readonly conversation: string | undefined;
  readonly user: string | undefined;
  /** The claims of the user's token, if the server has verified one. No request's body can set them. */
  readonly claims: Readonly<JsonObject> | undefined;
  readonly history: Utterance[] | undefined;
  /** The plugin that made this call; empty for the call that starts a run. */
  readonly caller: string;
  /** The short name, when the call is for `<this plugin>.<tool>`. */
  readonly tool?: string;
  /** The same each time that this step of a recorded run is attempted. */
  readonly idempotencyKey: string;
  readonly state: RunState;
  /** The calls that led here, and the usage of this call with its descendants and of the whole run. */
  inspect(): Promise<Inspection>;
  /** Runs `choose` once for this call and name. A retry, or a resume after a pause or a kill, gets what it gave. */
  decide<T = Json>(name: string, choose: () => T | Promise<T>): Promise<T>;
  /**
   * Pauses the run until somebody answers. When it goes on, this call runs again from its start, and the question then
   * gives its answer.
   */
  question<T = Json>(question: QuestionOptions<T>): Promise<T>;
  /** Pauses the run for this long, in the same way. It holds no memory and no worker meanwhile. */
  sleep(period: Period, options?: SleepOptions): Promise<void>;
  /** The run is a replay, which must leave no mark on live state. */
  readonly replaying: boolean;
  /** The run has been attempted before, so a finished call gives its recorded answer, which may be out of date. */
  readonly resuming: boolean;

  /** Milliseconds since the epoch, or Infinity. */
  readonly deadline: number;
  /** Aborts when the call is cancelled or times out; outside a run, when the plugin is disposed. */
  readonly signal: AbortSignal;
  /** Like a listener on `signal`, without the cost of making one. Runs at once if it has already aborted. */
  onAbort(listener: (reason: ConclaveError) => void): void;

  /** Calls a plugin and gives its output, or throws its coded error. */
  request<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<T>;
  /** Like `request`, but never throws, and gives the callee's details and usage too. */
  ask<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<Reply<T>>;
  /** Calls a plugin without waiting. A failure goes to the log. */
  notify(to: string, payload?: unknown): void;
  describe(name: string): Promise<Description>;

  /** Whether the caller is listening to `write`. */
  readonly streaming: boolean;
  /** Streams a chunk to the caller. Await it, so that a slow reader slows the writer. */
  write(chunk: string | AnyChunk): Promise<void>;
  /** Merges into the `details` of this call's reply. */
  setDetails(details: object): void;
  /** Counts towards this call, its ancestors and their budgets. Passing a budget aborts the call that has it. */
  addUsage(spend: Spend): void;

  /** In middleware: the plugin that the call is for. */
  readonly target: string | undefined;
  /** In middleware: passes the call on and gives the output. It may be called again, or not at all. */
  next<T = Json>(input: unknown, options?: NextOptions): Promise<T>;

  /** Announces an event and returns at once. */
  emit(event: string, payload?: unknown): void;
  /** Announces an event and waits for each subscriber in turn. Their failures go to the log. */
  emitAndWait(event: string, payload?: unknown): Promise<void>;
  /**
   * Announces an event when this call ends, however it ends. In a recorded run the event is stored first, and reaches
   * each subscriber at least once, even after a kill. Await it before the change that it tells of.
   */
  announce(event: string, payload?: unknown): Promise<void>;
  /** Subscribes until this plugin is disposed. Higher priorities run first; the default is the plugin's `priority`. */
  on(event: string, handler: EventHandler<C, S>, options?: { priority?: number }): Dispose;

  /** Offers a service until this plugin is disposed. */
  provide(name: string, service: Service): Dispose;
  service<T = Record<string, (...args: unknown[]) => Json>>(name: string): ServiceClient<T>;

  /**
   * Starts a program in the sandbox, with this plugin's `permissions` and `maxMemory`. It is killed, with all that it
   * has started, when `signal` aborts or the plugin is disposed. Only an `inline` plugin can do this.
   */
  spawn(options: SpawnOptions): Promise<Program>;

  /** Runs `task` every `ms` until this plugin is disposed. */
  every(ms: number, task: () => unknown): Dispose;
  /** Runs `cleanup` when this plugin is disposed, even if `setup` or `dispose` fails. */
  defer(cleanup: () => unknown): void;
}
