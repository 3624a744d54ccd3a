import { noSuchPlugin, pluginOf } from "../../config/names.js";
import { type Plan, STORE } from "../../config/plan.js";
import { now } from "../../protocol/call/clock.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { CoordinatorTraits } from "../../protocol/plugin/context.js";
import type { Store } from "../../protocol/plugin/store.js";
import { formatProblem } from "../../protocol/settings/problems.js";
import { backoff } from "../../protocol/util/backoff.js";
import type { Remote } from "../dispatch/remote.js";
import type { ActiveConfig } from "./active-config.js";
import { destroyInOrder, type Retirements } from "./retirements.js";
import { type Execute, Slot } from "./slot.js";
import type { Version } from "./version.js";

const RESTARTS = { first: 100, longest: 30_000 };

export interface RegistryDeps {
  config: ActiveConfig;
  retirements: Retirements;
  execute: Execute;
  remote(): Pick<Remote, "providerOf" | "coordinatorOf"> | undefined;
  isClosed(): boolean;
  /** Told when a name has come or gone, or has a new version. */
  onChange(): void;
}

/** The names of one orchestrator. It starts plugins in dependency order, and stops them in reverse. */
export class Registry {
  readonly slots = new Map<string, Slot>();
  /** While a reload sets them up: its plan, and the versions that are about to take over a name. */
  staging: { plan: Plan; versions: Map<string, Version> } | undefined;
  private readonly renewals = new Set<Promise<void>>();
  private inlineStore: { service: object; ready: Promise<Store> } | undefined;

  constructor(private readonly deps: RegistryDeps) {}

  /** Throws NOT_FOUND, with a suggestion, if there is no such name. */
  slot(name: string): Slot {
    const slot = this.slots.get(name);
    if (!slot) throw new ConclaveError("NOT_FOUND", noSuchPlugin(String(name), this.slots.keys()));
    return slot;
  }

  /** The plugin behind a name such as `<plugin>.<tool>`. */
  pluginOf(name: string): string | undefined {
    return pluginOf(name, this.slots);
  }

  /** Whether a plugin may call others. One that is not known is taken to. */
  makesCalls(name: string): boolean {
    const entry = this.slots.get(name)?.version.entry;
    if (!entry || this.coordinatorOf(name)) return true;
    return !("builtin" in entry.code) && entry.permissions?.call.length !== 0;
  }

  /** A plugin's traits as a coordinator, if it is one, wherever it is hosted. */
  coordinatorOf(name: string): CoordinatorTraits | undefined {
    const slot = this.slots.get(name);
    return slot?.version.coordinator ?? (slot?.isRemote ? this.deps.remote()?.coordinatorOf(name) : undefined);
  }

  /** The plugin that provides a service. One named after the service counts even before it has been set up. */
  providerOf(service: string): string | undefined {
    if (this.slots.has(service)) return service;
    const current = [...this.slots.values()].map(({ version }) => version);
    const versions = [...current, ...(this.staging?.versions.values() ?? []), ...this.deps.retirements.versions];
    const provider = versions.find(({ registrations }) => registrations.services.has(service));
    return provider?.entry.name ?? this.deps.remote()?.providerOf(service);
  }

  /** Whether a version belongs to a plan that is not yet in force. */
  isStaging(version: Version): boolean {
    return version.plan === this.staging?.plan && this.staging.versions.size > 0;
  }

  /** Gives the name to `version`. */
  install(version: Version, isRemote: boolean): void {
    const { name } = version.entry;
    const slot = this.slots.get(name) ?? new Slot(version, isRemote, this.deps.execute);
    slot.isRemote = isRemote;
    slot.backoff = undefined;
    this.slots.set(name, slot);
    slot.install(version, this.deps.config.limits.queue);
    this.deps.onChange();
  }

  /** Frees the name. */
  remove(name: string): Slot | undefined {
    const slot = this.slots.get(name);
    this.slots.delete(name);
    this.deps.onChange();
    return slot;
  }

  /** Whether the slot's plugin has failed, and its next start may be tried. */
  isDueToRestart(slot: Slot): boolean {
    return slot.version.state === "failed" && now() >= (slot.backoff?.retryAt ?? 0) && !this.deps.isClosed();
  }

  /** Resolves when the slot's plugin is active, or throws why it cannot be. A failed one is tried again, ever later. */
  async activate(slot: Slot): Promise<void> {
    if (this.isDueToRestart(slot)) {
      const failures = slot.backoff?.failures ?? 0;
      slot.backoff = { failures: failures + 1, retryAt: now() + backoff(failures, RESTARTS) };
      slot.version = slot.version.again();
    }
    const { version } = slot;
    try {
      await this.start(version);
    } catch (error) {
      // If a reload replaced it meanwhile, the caller goes on to the new version.
      if (slot.version === version) throw error;
    }
    if (slot.version === version) slot.install(version, this.deps.config.limits.queue);
  }

  /** Sets the slot's plugin up afresh. Its old life keeps its subscriptions until the new one has its own. */
  renew(slot: Slot): Promise<void> {
    const old = slot.version;
    const fresh = old.again();
    const replace = async () => {
      // A failure is kept on the version, which is then tried again like any other that failed.
      await this.start(fresh).catch(() => {});
      const isWanted = slot.version === old && old.state === "active";
      if (isWanted) this.install(fresh, false);
      await (isWanted ? old : fresh).destroy();
    };
    const renewal = replace().finally(() => this.renewals.delete(renewal));
    this.renewals.add(renewal);
    return renewal;
  }

  /** Takes a version to `active`, its dependencies first. */
  async start(version: Version): Promise<void> {
    const { name } = version.entry;
    if (version.blockedBy) throw new ConclaveError("UNAVAILABLE", `"${name}" is waiting: ${version.blockedBy}`);
    await version.load();
    if (version.state === "validated") version.move("registered");
    const startDependency = (dependency: string) => {
      const slot = this.slots.get(dependency);
      const staged = this.isStaging(version) && this.staging?.versions.get(dependency);
      if (slot && !slot.isRemote) return staged ? this.start(staged) : this.activate(slot);
      return undefined;
    };
    await version.start(() => Promise.all(Object.keys(version.dependencies).map(startDependency)));
    if (version.state === "active") return;
    if (version.state === "loaded") {
      throw new ConclaveError("INVALID_CONFIG", version.problems.map(formatProblem).join("\n"));
    }
    throw version.failure ?? new ConclaveError("UNAVAILABLE", `"${name}" is ${version.state}`, { retryable: false });
  }

  /** The store, opened on first use. The core calls it directly, since its own records are not steps of any run. */
  store(): Promise<Store> {
    const version = this.slots.get(STORE)?.version;
    const service = version?.state === "active" ? version.registrations.services.get(STORE) : undefined;
    // Each run asks several times, and an inline store is the same object for as long as its version lives.
    if (typeof service !== "object") return this.openStore();
    if (this.inlineStore?.service !== service) this.inlineStore = { service, ready: Promise.resolve(service as Store) };
    return this.inlineStore.ready;
  }

  private async openStore(): Promise<Store> {
    const slot = this.slot(STORE);
    if (slot.version.state !== "active") await this.activate(slot);
    const { version } = slot;
    const store = version.registrations.services.get(STORE);
    if (!store) throw new ConclaveError("INVALID_CONFIG", `store: ${version.entry.use} does not provide a store`);
    // A store in a worker can be reached only through calls.
    return typeof store === "function" ? version.context().service<Store>(STORE) : (store as Store);
  }

  async close(): Promise<void> {
    await Promise.all([this.deps.retirements.close(), ...this.renewals]);
    await destroyInOrder([...this.slots.values()].map((slot) => slot.version));
  }
}
