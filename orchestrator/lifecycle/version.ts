import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Entry, noSuchPlugin, type Plan } from "../../config/plan.js";
import type { LogLevel } from "../../config/schema.js";
import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context, Description, Dispose, EventHandler, Service } from "../../protocol/plugin/context.js";
import { type Instance, LocalInstance } from "../../protocol/plugin/instance.js";
import { NO_PERMISSIONS, type Placement } from "../../protocol/plugin/placement.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import type { Problem } from "../../protocol/settings/problems.js";
import { glob } from "../../protocol/util/text.js";
import type { Core } from "../core.js";
import { PluginContext } from "../dispatch/context.js";
import type { Logger } from "../log.js";
import { canMove, type State } from "./states.js";

const DEFAULT_START_TIMEOUT = 30_000;

export interface Subscription {
  handler: EventHandler;
  priority: number;
}

/** One life of a plugin under one name, from its entry to its disposal. It owns all that the plugin registers. */
export class Version {
  state: State = "discovered";
  failure: ConclaveError | undefined;
  /** Why it cannot be registered: a dependency that is missing. */
  held: string | undefined;
  /** It is serial, and was set up while the version before it still took calls, so it may have read old state. */
  isBehind = false;
  instance: Instance | undefined;
  readonly log: Logger;
  logsCalls = false;

  /** What its config schema said of it. */
  readonly references = new Set<string>();
  /** The references of the form `plugin.tool`, each with its plugin. */
  readonly toolReferences = new Map<string, string>();
  readonly dataFiles = new Set<string>();
  needsRecording: boolean;
  /** Its own files, and a hash of them. */
  code: { hash: string; files: string[] } = { hash: "", files: [] };
  dataHash = "";
  /** Of the content of its own files, wherever they lie. */
  sourceHash = "";

  readonly services = new Map<string, Service>();
  /** By event, in the order made. Unsubscribing leaves a hole, so that an index keeps its meaning. */
  readonly subscriptions = new Map<string, (Subscription | undefined)[]>();
  /** Calls whose code is running in it. */
  running = 0;

  /** What its `call` grant covers. */
  readonly callable: RegExp[];

  private readonly cleanups = new Set<() => unknown>();
  private lifetime: AbortController | undefined;
  private loading: Promise<void> | undefined;
  private starting: Promise<void> | undefined;
  private description: Description | undefined;

  constructor(
    private readonly core: Core,
    readonly entry: Entry,
    private readonly plan: Pick<Plan, "source" | "config" | "names">,
  ) {
    this.log = core.log.child({ plugin: entry.name });
    this.setLogLevel(plan.config.logLevel);
    this.callable = entry.permissions?.call.map(glob) ?? [];
    this.needsRecording = entry.approval;
    if (!entry.enabled) this.move("disabled");
  }

  /** A new life from the same entry. */
  again(): Version {
    return new Version(this.core, this.entry, this.plan);
  }

  /** It belongs to a plan that is not yet in force. */
  get isStaging(): boolean {
    return this.core.registry.staged.size > 0 && this.plan === this.core.deploying;
  }

  setLogLevel(ofConfig: LogLevel | undefined): void {
    this.log.level = this.entry.logLevel ?? this.core.logLevel ?? ofConfig ?? "info";
    this.logsCalls = this.log.isLevelEnabled("debug");
  }

  get dependencies(): Record<string, string> {
    return { ...this.instance?.traits.dependencies, ...this.entry.dependencies };
  }

  get version(): string | undefined {
    const { code } = this.entry;
    return ("file" in code && code.manifest?.version) || this.instance?.traits.version;
  }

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
    const { at, coordinates } = this.entry;
    const base = coordinates ? at : [...at, "config"];
    return (this.instance?.problems ?? []).map(({ path, message }) => ({ path: [...base, ...path], message }));
  }

  context(call?: Call): Context {
    return new PluginContext(this.core, this, call);
  }

  ownerOf(name: string): string | undefined {
    return ownerOf(name, this.core.registry.slots);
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
      this.instance = await this.instantiate();
      this.dataHash = await this.hashData();
      this.sourceHash = await hashFiles(this.code.files);
      // It was destroyed while it loaded.
      if (this.state !== "discovered") return this.release();
      this.move("loaded");
      if (this.instance.problems.length === 0) this.move("validated");
    });
    return this.loading;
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
    if (this.instance?.isStale?.()) return true;
    const placement = this.placement();
    if (!this.code.hash && this.state !== "failed") return (await this.hashData()) !== this.dataHash;
    const code = placement && (await this.core.workers.fingerprint(placement).catch(() => undefined));
    return (code?.hash ?? "") !== this.code.hash || (await this.hashData()) !== this.dataHash;
  }

  /** Runs `cleanup` when the plugin goes, or earlier through the returned function. */
  own(cleanup: () => unknown): Dispose {
    const entry = () => cleanup();
    this.cleanups.add(entry);
    const dispose = () => void (this.cleanups.delete(entry) && entry());
    // A setup that outlived its timeout may still be registering things.
    if (this.state === "failed" || this.state === "destroyed") dispose();
    return dispose;
  }

  move(to: State): void {
    if (!canMove(this.state, to)) throw new Error(`"${this.entry.name}" cannot go from ${this.state} to ${to}`);
    const from = this.state;
    this.state = to;
    this.log.debug({ from, to }, "plugin state");
    if (this.subscriptions.size || to === "active") this.core.events.invalidate();
    this.core.events.announce("plugin.state", () => ({
      plugin: this.entry.name,
      from,
      to,
      reason: this.failure?.message,
    }));
  }

  private async attempt(from: State, step: () => Promise<void>): Promise<void> {
    if (this.state !== from) return;
    try {
      await step();
    } catch (thrown) {
      const { code, message } = ConclaveError.from(thrown);
      const verb = from === "discovered" ? "load" : "start";
      const text = this.core.secrets.redact(`"${this.entry.name}" failed to ${verb}: ${message}`);
      this.failure = new ConclaveError(code, text, { cause: thrown });
      await this.release();
      if (canMove(this.state, "failed")) this.move("failed");
    }
  }

  private async instantiate(): Promise<Instance> {
    const { code, config } = this.entry;
    const { names, source } = this.plan;
    const scope: ConfigScope = {
      dir: source.dir,
      reference: (name) => {
        const owner = ownerOf(name, names);
        if (owner === undefined) return noSuchPlugin(name, names);
        this.references.add(owner);
        if (owner !== name) this.toolReferences.set(name, owner);
        return undefined;
      },
      mention: (name) => (names.has(name) ? undefined : noSuchPlugin(name, names)),
      requireRecording: () => {
        this.needsRecording = true;
      },
      dependOn: (file) => this.dataFiles.add(file),
    };
    if ("object" in code) return new LocalInstance(code.object, config, scope);
    if ("builtin" in code)
      return new LocalInstance((await this.core.catalog[code.builtin]?.())?.default, config, scope);

    const placement = this.placement() as Placement;
    this.code = await this.core.workers.fingerprint(placement);
    return this.bounded("loading", this.core.workers.load(placement, scope, this.log));
  }

  private placement(): Placement | undefined {
    const { code, name, config, isolation, concurrency, warm, workers, maxMemory, grace } = this.entry;
    if (!("file" in code)) return undefined;
    const { dir, file } = this.plan.source;
    return {
      ...{ name, config, isolation, concurrency, warm, workers, maxMemory, grace, dir },
      idempotent: this.entry.idempotent ?? false,
      file: code.file,
      root: code.root,
      private: [join(dir, ".conclave"), ...(file ? [file] : [])],
      maxPayload: this.plan.config.limits.payload,
      idleTimeout: this.entry.idleTimeout,
      startTimeout: this.entry.startTimeout ?? DEFAULT_START_TIMEOUT,
      permissions: this.entry.permissions ?? NO_PERMISSIONS,
    };
  }

  private hashData(): Promise<string> {
    return hashFiles([...this.dataFiles]);
  }

  /** Disposes the instance, then undoes what it registered, newest first. */
  private async release(): Promise<void> {
    const attempt = async (step: string, action: () => unknown) => {
      try {
        await this.within(step, Promise.resolve(action()));
      } catch (error) {
        this.log.error({ err: error }, `${step} failed`);
      }
    };
    await attempt("dispose", () => this.instance?.dispose(this.context()));
    this.lifetime?.abort(new ConclaveError("CANCELLED", `"${this.entry.name}" was disposed`));
    const cleanups = [...this.cleanups].reverse();
    this.cleanups.clear();
    for (const cleanup of cleanups) await attempt("a cleanup", cleanup);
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

async function hashFiles(files: string[]): Promise<string> {
  const contents = await Promise.all(files.map((file) => readFile(file).catch(() => "")));
  return contents.map((content) => hash("sha256", content)).join();
}

/** The plugin behind a name: itself, or for `<plugin>.<tool>` the longest prefix that is one. */
export function ownerOf(name: string, names: { has(name: string): boolean }): string | undefined {
  for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
    if (names.has(name.slice(0, end))) return name.slice(0, end);
  }
  return undefined;
}
