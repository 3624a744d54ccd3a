import { type Entry, type Plan, STORE } from "../config/plan.js";
import type { Limits, LogLevel } from "../config/schema.js";
import type { Secrets } from "../config/secrets.js";
import type { Transport } from "../protocol/call/transport.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Description } from "../protocol/plugin/context.js";
import type { Catalog } from "../protocol/plugin/plugin.js";
import type { Store } from "../protocol/plugin/store.js";
import { Workers } from "../workers/index.js";
import { Dispatcher } from "./dispatch/dispatcher.js";
import { Events, type Subscriber } from "./dispatch/events.js";
import { Registry } from "./lifecycle/registry.js";
import type { Logger } from "./log.js";
import { Runs } from "./runs/runs.js";

/** The plugins that other processes host. */
export interface Remote extends Pick<Transport, "send"> {
  /** This process's name among them. */
  readonly id: string;
  /** Whether a worker still pulses, as it does while its loop is blocked. */
  hears(id: string): Promise<boolean>;
  /** After a stall, resolves once what they sent meanwhile has been read. */
  catchUp(): Promise<void> | undefined;
  describe(name: string): Promise<Description>;
  /** Whether a plugin is idempotent by this process's config and by its workers'. */
  isIdempotent(name: string): boolean;
  /** Whether the config of any of a plugin's workers asks for approval. */
  needsApproval(name: string): boolean;
  /** Their subscriptions. Call `events.invalidate` when these change. */
  subscribers(): [event: string, Subscriber][];
  providerOf(service: string): string | undefined;
  /** Told when a subscription or a service of this process may have come or gone. */
  changed(): void;
  /** Asks whichever process has the run to cancel it. */
  cancelRun(id: string): void;
}

export interface CoreOptions {
  catalog: Catalog;
  log: Logger;
  /** Overrides the config's. */
  logLevel: LogLevel | undefined;
  secrets: Secrets;
  /** The groups that this process hosts. */
  groups: string[];
  lazy: boolean;
}

/** The parts of one orchestrator, and what they share. Nothing is global, so several can live in one process. */
export class Core {
  readonly registry = new Registry(this);
  readonly dispatcher = new Dispatcher(this);
  readonly events = new Events(this);
  readonly runs = new Runs(this);
  readonly workers = new Workers((text) => this.secrets.areIn(text));
  readonly catalog: Catalog;
  readonly log: Logger;
  readonly logLevel: LogLevel | undefined;
  readonly secrets: Secrets;
  readonly groups: string[];
  readonly isLazy: boolean;
  limits: Limits;
  /** The plan of the latest deploy, which may not be in force. */
  deploying: Plan | undefined;
  remote: Remote | undefined;
  /** Whether runs are journalled, unless one says otherwise. */
  records = false;
  isClosed = false;

  constructor(
    public plan: Plan,
    options: CoreOptions,
  ) {
    this.catalog = options.catalog;
    this.log = options.log;
    this.logLevel = options.logLevel;
    this.secrets = options.secrets;
    this.groups = options.groups;
    this.isLazy = options.lazy;
    this.limits = plan.config.limits;
  }

  get entry(): string {
    return this.plan.config.entry ?? "main";
  }

  /** Puts a plan in force, once its plugins are installed. */
  adopt(plan: Plan): void {
    const { record, limits, logLevel } = plan.config;
    const versions = [...this.registry.slots.values()].map((slot) => slot.version);
    this.plan = plan;
    this.limits = limits;
    this.records =
      record ?? (plan.entries.get(STORE)?.use !== "memory" || versions.some((each) => each.needsRecording));
    this.log.level = this.logLevel ?? logLevel ?? "info";
    for (const version of versions) version.setLogLevel(logLevel);
  }

  isRemote({ group }: Entry, plan: Plan): boolean {
    return Boolean(plan.config.nats) && group !== undefined && !this.groups.includes(group);
  }

  /** The store, opened on first use. The core calls it directly: its own records are not steps of any run. */
  async store(): Promise<Store> {
    const slot = this.dispatcher.slot(STORE);
    if (slot.version.state !== "active") await this.registry.activate(slot);
    const store = slot.version.services.get(STORE);
    if (!store) throw new ConclaveError("INVALID_CONFIG", `store: ${slot.version.entry.use} does not provide a store`);
    return typeof store === "function" ? this.storeByDispatch() : (store as Store);
  }

  /** A store in a worker can be reached only through calls. */
  private storeByDispatch(): Store {
    return this.dispatcher.slot(STORE).version.context().service<Store>(STORE);
  }
}
