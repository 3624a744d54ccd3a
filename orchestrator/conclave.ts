import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { AuthSettings } from "../config/auth.js";
import { configError, objectSource, readSource, type Source } from "../config/document.js";
import type { Env } from "../config/interpolate.js";
import { type Change, makePlan, type Plan, type PluginLibrary } from "../config/plan.js";
import { checkSchedules } from "../config/schedules.js";
import type { LogLevel } from "../config/schema.js";
import { Secrets } from "../config/secrets.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";
import type { Budget, Description, Dispose, Result } from "../protocol/plugin/context.js";
import type { Store } from "../protocol/plugin/store.js";
import type { Cluster } from "./cluster/cluster.js";
import type { SubmitOptions, Submitted } from "./cluster/submitted.js";
import type { Conversations } from "./conversations/conversations.js";
import type { Handoffs } from "./conversations/handoffs.js";
import { assemble, type Core, type CoreOptions, type SeparateRuns } from "./core.js";
import type { Observer } from "./dispatch/dispatcher.js";
import type { Remote } from "./dispatch/remote.js";
import type { Changes } from "./lifecycle/deploy.js";
import { type PluginStatus, statusOf } from "./lifecycle/status.js";
import { createLog, type DestinationStream, type Logger } from "./log.js";
import type { Archive } from "./runs/archive.js";
import type { Subject } from "./runs/forget.js";
import type { RunOptions, StartOptions } from "./runs/options.js";
import { RunStream } from "./runs/stream.js";
import { closed } from "./runs/supervisor.js";
import type { Schedules } from "./schedules/schedules.js";

export interface ConclaveOptions {
  /** For a config given as an object: what its paths are relative to. By default, the working directory. */
  dir?: string;
  /** For `${VAR}`. By default, `process.env`. */
  env?: Env;
  /** Overrides the config's. */
  logLevel?: LogLevel;
  /** Takes each log line, as JSON. By default, stderr. */
  logTo?: DestinationStream;
  /** Sets nothing up until it is used, not even plugins that are `warm`. */
  lazy?: boolean;
  /** Connects to no NATS server, and loads every group's plugins here, as for checking a config. */
  offline?: boolean;
  /** A `process` plugin that waits for a debugger before it loads. It gets the network, and has no time limits. */
  inspect?: string;
  /** Overrides the config's NATS URL. */
  nats?: string;
  /** With NATS: the groups that this process hosts. */
  groups?: string[];
  /** For a config that names no store and no NATS. By default `sqlite` if a run can pause, and otherwise `memory`. */
  defaultStore?: string;
}

export interface Builtins extends PluginLibrary {
  /** Runs before the first call. What it gives is called after the last. */
  instrument?(app: Conclave, env: Env): Promise<(() => Promise<void>) | undefined>;
}

/** Plans from a source, or from the file as it is now. */
type Replan = (changes: Map<string, Change>, source?: Source) => Promise<Plan>;

/** An app that `defineConfig` has not typed, or a `Pick` of one. Any name and any input compile. */
type Untyped = object & { readonly typedBy?: undefined };

/** A running orchestrator. */
export class Conclave {
  /** Recorded runs. */
  readonly runs: Archive;
  /** The transcripts of recorded conversations. */
  readonly conversations: Conversations;
  /** The conversations that people have. */
  readonly handoffs: Handoffs;
  readonly schedules: Schedules;
  readonly #core: Core;
  readonly #replan: Replan;
  #cluster: Cluster | undefined;
  #remote: Remote | undefined;
  #isClosed = false;
  #stopInstruments: (() => Promise<void>) | undefined;
  #changes = new Map<string, Change>();
  #deploying: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> | undefined;

  private constructor(plan: Plan, options: Omit<CoreOptions, "remote" | "isClosed">, replan: Replan) {
    this.#core = assemble(plan, { ...options, remote: () => this.#remote, isClosed: () => this.#isClosed });
    this.#replan = replan;
    this.runs = this.#core.archive;
    this.conversations = this.#core.conversations;
    this.handoffs = this.#core.handoffs;
    this.schedules = this.#core.schedules;
  }

  static async create(given: string | URL | object, options: ConclaveOptions, builtins: Builtins): Promise<Conclave> {
    const { env = process.env, dir = ".", defaultStore, groups = [], lazy = false, nats } = options;
    const config = given instanceof URL ? fileURLToPath(given) : given;
    const secrets = new Secrets();
    const read = async () =>
      typeof config === "string" ? readSource(config, env, secrets) : objectSource(config, dir);
    const replan: Replan = async (changes, known) => {
      const source = known ?? (await read());
      const plan = makePlan(source, { library: builtins, defaultStore, nats, changes, inspect: options.inspect });
      plan.problems.push(...(await checkSchedules(plan.config, plan.names)));
      if (options.offline) plan.config.nats = undefined;
      secrets.collect([source.value, nats, ...changes.values()]);
      for (const name of [...plan.entries.values()].flatMap((entry) => entry.permissions?.env ?? [])) {
        secrets.addVariable(name, process.env[name] ?? "", true);
      }
      return plan;
    };

    const plan = await replan(new Map());
    const log = createLog(options.logLevel ?? plan.config.logLevel ?? "info", secrets, options.logTo);
    const app = new Conclave(
      plan,
      { catalog: builtins.catalog, log, logLevel: options.logLevel, secrets, groups, lazy },
      replan,
    );
    const core = app.#core;
    try {
      app.#stopInstruments = await builtins.instrument?.(app, env);
      if (plan.config.nats) {
        if (plan.problems.length) throw configError(plan.source, plan.problems, secrets);
        const { Cluster } = await import("./cluster/cluster.js");
        app.#cluster = await Cluster.join({ ...core, isClosed: () => app.#isClosed }, (remote) => {
          app.#remote = remote;
        });
      }
      await core.deployer.deploy(plan);
      await app.#cluster?.sync();
    } catch (error) {
      await app.close();
      throw error;
    }
    return app;
  }

  /** The agent that takes the input when none is named. */
  get entry(): string {
    return this.#core.config.entry;
  }

  /** Whether runs are recorded by default. */
  get records(): boolean {
    return this.#core.config.records;
  }

  /** The config's words for a client whose run pauses. */
  get pausedReply(): string | undefined {
    return this.#core.config.plan.config.pausedReply;
  }

  /** How the server verifies and limits its callers. */
  get auth(): AuthSettings | undefined {
    return this.#core.config.plan.config.auth;
  }

  /** The config's budget for each run. */
  get budget(): Budget | undefined {
    return this.#core.config.plan.config.budget;
  }

  get log(): Logger {
    return this.#core.log;
  }

  /** Present when `nats` is set. */
  get cluster(): Cluster | undefined {
    return this.#cluster;
  }

  /** The config file and every file that a reload would look at, and the folders where plugins are discovered. */
  get files(): string[] {
    const versions = [...this.#core.registry.slots.values()].map((slot) => slot.version);
    const own = versions.flatMap(({ entry, loader, scope }) => [
      ...("file" in entry.code ? [entry.code.file] : []),
      ...loader.files,
      ...loader.programFiles,
      ...scope.dataFiles,
    ]);
    const { source, config } = this.#core.config.plan;
    const folders = config.discover.folders.map((folder) => resolve(source.dir, folder));
    return [...new Set([source.file ?? [], own, folders].flat())];
  }

  /** Runs an agent. It never throws: a failure is a Result too. */
  run<T = Json>(this: Untyped, input: unknown, options?: StartOptions): Promise<Result<T>>;
  run<T>(input: unknown, options: StartOptions = {}): Promise<Result<T>> {
    return this.#core.runs.start(input, options) as Promise<Result<T>>;
  }

  stream<T = Json>(this: Untyped, input: unknown, options?: RunOptions): RunStream<T>;
  stream<T>(input: unknown, options: RunOptions = {}): RunStream<T> {
    return new RunStream<T>((onChunk, stop) =>
      this.run<T>(input, {
        ...options,
        onChunk,
        signal: options.signal ? AbortSignal.any([stop, options.signal]) : stop,
      }),
    );
  }

  /** Puts a run on the work queue, for any worker to take. It needs `nats`. */
  submit(this: Untyped, input: unknown, options?: SubmitOptions): Promise<Submitted>;
  async submit(input: unknown, options: SubmitOptions = {}): Promise<Submitted> {
    if (!this.#cluster) throw new ConclaveError("INVALID_CONFIG", "submit needs nats to be set");
    return this.#cluster.submit(input, options);
  }

  /** Calls any plugin, and gives its output or throws its coded error. */
  request<T = Json>(this: Untyped, to: string, payload?: unknown, options?: RunOptions): Promise<T>;
  async request<T>(to: string, payload?: unknown, options: RunOptions = {}): Promise<T> {
    const result = await this.run(payload, { ...options, agent: to });
    if (result.ok) return result.output as T;
    throw new ConclaveError(result.error.code, result.error.message, result.error);
  }

  /** Calls any plugin without waiting. A failure goes to the log, and `close` waits for it. */
  notify(this: Untyped, to: string, payload?: unknown): void;
  notify(to: string, payload?: unknown): void {
    void this.run(payload, { agent: to }).then((result) => {
      if (!result.ok)
        this.log.warn(
          { run: result.runId, code: result.error.code },
          `a notify to "${to}" failed: ${result.error.message}`,
        );
    });
  }

  describe(name: string): Promise<Description> {
    return this.#core.describer.describe(name);
  }

  plugins(): PluginStatus[] {
    return [...this.#core.config.plan.entries.keys()].flatMap((name) => this.plugin(name) ?? []);
  }

  plugin(name: string): PluginStatus | undefined {
    const { registry } = this.#core;
    const slot = registry.slots.get(name);
    return slot && statusOf(slot, registry.coordinatorOf(name));
  }

  /** Whether a server may offer it to clients: it is the entry, or an agent with `expose: true`. */
  exposes(name: string): boolean {
    const version = this.#core.registry.slots.get(name)?.version;
    if (!version || version.state === "disabled") return false;
    return name === this.entry || (version.entry.expose && version.entry.kind === "agent");
  }

  /** Shows `observer` every call made in this process. */
  observe(observer: Observer): Dispose {
    return this.#core.dispatcher.observe(observer);
  }

  store(): Promise<Store> {
    return this.#core.store();
  }

  /** Runs the same plugins, but keeps the records and waits in `store`, where nothing wakes them. */
  recordIn(store: Store): SeparateRuns {
    return this.#core.recordIn(store);
  }

  /** Deletes the memories and recorded runs of a user, of a conversation, or of one user in one conversation. */
  forget(subject: Subject): Promise<void> {
    return this.#core.forget(subject);
  }

  /** Reads the file and the plugins' code again, and replaces what changed. If it throws, nothing has changed. */
  reload(): Promise<Changes> {
    return this.#redeploy();
  }

  /** Adds a plugin: an entry as under `plugins`, or just its `use`. The name must be free, or its plugin failed. */
  async add(name: string, entry: unknown): Promise<Changes> {
    const holder = this.#core.registry.slots.get(name)?.version;
    if (holder && holder.state !== "failed") {
      throw new ConclaveError(
        "INVALID_CONFIG",
        `the name "${name}" is taken by both ${holder.entry.use} and the plugin being added`,
      );
    }
    return this.#redeploy(name, () => ({ entry: entry ?? {} }));
  }

  /** Lays settings over a plugin's entry, as they would be written in the file. They last through reloads. */
  async configure(name: string, settings: Record<string, unknown>): Promise<Changes> {
    const { hasFlatConfig } = this.#core.registry.slot(name).version.entry;
    const { config, ...rest } = settings;
    const written = hasFlatConfig ? { ...rest, ...(config as object) } : settings;
    return this.#redeploy(name, (earlier) => ({ ...earlier, settings: { ...earlier?.settings, ...written } }));
  }

  disable(name: string): Promise<Changes> {
    return this.configure(name, { enabled: false });
  }

  enable(name: string): Promise<Changes> {
    return this.configure(name, { enabled: true });
  }

  async remove(name: string): Promise<Changes> {
    this.#core.registry.slot(name);
    return this.#redeploy(name, () => ({ isRemoved: true }));
  }

  /** Lets what is under way finish, for `drain` milliseconds at most, then disposes every plugin and ends every worker. */
  close({ drain = this.#core.config.plan.config.drain }: { drain?: number } = {}): Promise<void> {
    const core = this.#core;
    const attempt = (step: Promise<unknown> | undefined) =>
      step?.catch((error) => core.log.warn({ err: error }, "could not close cleanly"));
    const shutDown = async () => {
      await this.#deploying;
      await attempt(this.#cluster?.drain());
      await core.supervisor.drain(drain);
      await attempt(core.owners.leave());
      await core.registry.close();
      await core.supervisor.drain(0);
      await Promise.all([core.workers.close(), attempt(this.#cluster?.close())]);
      await attempt(this.#stopInstruments?.());
      core.inFlight.close();
    };
    this.#isClosed = true;
    core.waker.stop();
    core.ticker.stop();
    this.#closing ??= shutDown();
    return this.#closing;
  }

  /** One at a time, and a change is kept only if it deployed. */
  #redeploy(name?: string, change?: (earlier: Change | undefined) => Change): Promise<Changes> {
    const apply = async () => {
      if (this.#isClosed) throw closed();
      const changes = new Map(this.#changes);
      if (name !== undefined && change) changes.set(name, change(changes.get(name)));
      const made = await this.#core.deployer.deploy(
        await this.#replan(changes, change && this.#core.config.plan.source),
      );
      this.#changes = changes;
      await this.#core.events.emitAndWait({ event: "plugins.changed", payload: made, from: "" });
      await this.#cluster?.sync();
      return made;
    };
    const applied = this.#deploying.then(apply);
    this.#deploying = applied.catch(() => {});
    return applied;
  }
}
