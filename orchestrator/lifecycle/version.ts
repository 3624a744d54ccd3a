import type { Entry, Plan } from "../../config/plan.js";
import type { LogLevel } from "../../config/schema.js";
import type { Secrets } from "../../config/secrets.js";
import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context, CoordinatorTraits, Description } from "../../protocol/plugin/context.js";
import { coordinatorOf, type Instance } from "../../protocol/plugin/instance.js";
import { DEFAULT_START_TIMEOUT } from "../../protocol/plugin/placement.js";
import type { Catalog } from "../../protocol/plugin/plugin.js";
import type { Problem } from "../../protocol/settings/problems.js";
import { glob } from "../../protocol/util/text.js";
import type { Workers } from "../../workers/index.js";
import type { Logger } from "../log.js";
import { Loader } from "./loader.js";
import { Registrations } from "./registrations.js";
import { Scope } from "./scope.js";
import { canMove, type State } from "./states.js";

export interface VersionDeps {
  catalog: Catalog;
  workers: Workers;
  log: Logger;
  /** Overrides the config's. */
  logLevel: LogLevel | undefined;
  secrets: Secrets;
  makeContext(version: Version, call: Call | undefined): Context;
  onRegistration(): void;
  onMove(version: Version, from: State): void;
}

/** One life of a plugin under one name, from its entry to its disposal. */
export class Version {
  state: State = "discovered";
  failure: ConclaveError | undefined;
  /** Why it cannot take calls, such as a dependency that is missing. */
  blockedBy: string | undefined;
  /** It is serial, and was set up while the version before it still took calls, so it may have read old state. */
  needsRenewal = false;
  instance: Instance | undefined;
  /** Present if the plugin is a coordinator. */
  coordinator: CoordinatorTraits | undefined;
  /** The number of calls whose code is running in it. */
  running = 0;
  /** Its description with its tools, kept until it says that they have changed. */
  withTools: Promise<Description> | undefined;
  logsCalls = false;
  readonly log: Logger;
  readonly scope: Scope;
  readonly loader: Loader;
  readonly registrations: Registrations;
  /** What its `call` grant covers. */
  readonly callable: ReturnType<typeof glob>[];

  private lifetime: AbortController | undefined;
  private loading: Promise<void> | undefined;
  private starting: Promise<void> | undefined;
  private description: Description | undefined;

  constructor(
    private readonly deps: VersionDeps,
    readonly entry: Entry,
    /** The plan that it was made for. It lives on through reloads that leave its entry alone. */
    readonly plan: Plan,
  ) {
    this.log = deps.log.child({ plugin: entry.name });
    this.setLogLevel(plan.config.logLevel);
    this.scope = new Scope(plan.source.dir, plan.names);
    this.loader = new Loader(deps, entry, plan, this.scope, (cleanup) => this.registrations.own(cleanup));
    this.registrations = new Registrations(deps.onRegistration);
    this.callable = entry.permissions?.call.map(glob) ?? [];
    if (!entry.enabled) this.move("disabled");
  }

  /** A new life from the same entry. */
  again(): Version {
    return new Version(this.deps, this.entry, this.plan);
  }

  setLogLevel(ofConfig: LogLevel | undefined): void {
    this.log.level = this.entry.logLevel ?? this.deps.logLevel ?? ofConfig ?? "info";
    this.logsCalls = this.log.isLevelEnabled("debug");
  }

  get mayPause(): boolean {
    return this.entry.approval !== false || this.scope.mayPause;
  }

  get dependencies(): Record<string, string> {
    return { ...this.instance?.traits.dependencies, ...this.entry.dependencies };
  }

  get version(): string | undefined {
    const { code } = this.entry;
    return ("file" in code && code.manifest?.version) || this.instance?.traits.version;
  }

  /** Aborts when the plugin is disposed. */
  get signal(): AbortSignal {
    this.lifetime ??= new AbortController();
    return this.lifetime.signal;
  }

  /** A setting from the config, or else the plugin's own default for it. */
  setting<K extends "timeout" | "startTimeout" | "warm" | "concurrency" | "idempotent">(key: K): Entry[K] {
    return (this.entry[key] ?? this.instance?.traits.defaults?.[key]) as Entry[K];
  }

  /** What is wrong with its config, by path from the top of the file. */
  get problems(): Problem[] {
    const { at, hasFlatConfig } = this.entry;
    const base = hasFlatConfig ? at : [...at, "config"];
    if (!this.instance) return [];
    const own = this.instance.problems.map(({ path, message }) => ({ path: [...base, ...path], message }));
    return this.instance.traits.spawns ? own : [...own, ...this.entry.unlessSpawns];
  }

  context(call?: Call): Context {
    return this.deps.makeContext(this, call);
  }

  describe(): Description {
    if (!this.description) {
      const own = this.instance?.describe();
      const { name, description = own?.description } = this.entry;
      this.description = { ...own, name, description, version: this.version };
    }
    return this.description;
  }

  /** Takes it to `validated`, or to `loaded` if its config has problems, or to `failed`. Never rejects. */
  load(): Promise<void> {
    this.loading ??= this.attempt("discovered", async () => {
      this.instance = await this.loader.load(this.log, (work) => this.bounded("loading", work));
      this.coordinator = this.instance.traits.coordinator;
      await this.loader.noteData();
      // It was destroyed while it loaded.
      if (this.state !== "discovered") return this.release();
      this.move("loaded");
      if (this.problems.length === 0) this.move("validated");
    });
    return this.loading;
  }

  /** For a plugin that another process hosts: learns what can be known of it without loading the user's files. */
  async peek(): Promise<void> {
    this.coordinator = coordinatorOf(await this.loader.inHost());
  }

  /** Takes it from `registered` to `active` or `failed`, after `dependencies`. Never rejects. */
  start(dependencies: () => Promise<unknown>): Promise<void> {
    this.starting ??= this.attempt("registered", async () => {
      await dependencies();
      await this.bounded("setup", (this.instance as Instance).setup(this.context()));
      if (this.state !== "registered") return;
      this.move("initialized");
      this.move("active");
    });
    return this.starting;
  }

  /** Ends in `destroyed`, whatever the plugin does. */
  async destroy(): Promise<void> {
    await this.starting;
    if (this.state === "destroyed") return;
    await this.release();
    this.move("destroyed");
    await this.loading;
  }

  /** Whether its code, or a file that its config names, is no longer what it loaded. */
  async isStale(): Promise<boolean> {
    return this.instance?.isStale?.() || this.loader.hasChanged(this.state === "failed");
  }

  move(to: State): void {
    if (!canMove(this.state, to)) throw new Error(`"${this.entry.name}" cannot go from ${this.state} to ${to}`);
    const from = this.state;
    this.state = to;
    this.log.debug({ from, to }, "plugin state");
    this.deps.onMove(this, from);
  }

  private async attempt(from: State, step: () => Promise<void>): Promise<void> {
    if (this.state !== from) return;
    try {
      await step();
    } catch (thrown) {
      const { code, message, cause } = ConclaveError.from(thrown);
      // The stack that helps is the plugin's own, and not that of the host which passed its error on.
      const hasGuestStack = this.entry.isolation !== "inline" && Object(cause).stack;
      const verb = from === "discovered" ? "load" : "start";
      const text = this.deps.secrets.redact(
        `"${this.entry.name}" failed to ${verb}: ${this.loader.locate(message, thrown)}`,
      );
      this.failure = new ConclaveError(code, text, { cause: hasGuestStack ? cause : thrown });
      await this.release();
      if (canMove(this.state, "failed")) this.move("failed");
    }
  }

  /** Disposes the instance, then undoes what it registered. */
  private async release(): Promise<void> {
    const attempt = async (step: string, action: () => unknown) => {
      try {
        await this.within(step, Promise.resolve(action()));
      } catch (error) {
        this.log.error({ err: error }, `${step} failed`);
      }
    };
    await attempt("dispose", () => this.instance?.dispose(this.context()));
    // The signal may be read for the first time later, by a timer that the plugin has left.
    this.lifetime ??= new AbortController();
    this.lifetime.abort(new ConclaveError("CANCELLED", `"${this.entry.name}" was disposed`));
    for (const cleanup of this.registrations.close()) await attempt("a cleanup", cleanup);
  }

  /** Workers time their own start, since one may first wait its turn behind many others. */
  private bounded<T>(step: string, work: Promise<T>): Promise<T> {
    return this.entry.isolation === "inline" ? this.within(step, work) : work;
  }

  private within<T>(step: string, work: Promise<T>): Promise<T> {
    const limit = this.setting("startTimeout") ?? DEFAULT_START_TIMEOUT;
    if (limit === Number.POSITIVE_INFINITY) return work;
    return new Promise((resolve, reject) => {
      const overrun = () => reject(new ConclaveError("TIMEOUT", `${step} took longer than ${limit} ms (startTimeout)`));
      const timer = setTimeout(overrun, limit);
      work.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }
}
