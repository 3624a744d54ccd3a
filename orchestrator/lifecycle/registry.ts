import { randomUUID } from "node:crypto";
import { Call, now } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Description } from "../../protocol/plugin/context.js";
import { toolsService } from "../../protocol/plugin/instance.js";
import { formatProblem } from "../../protocol/settings/problems.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import type { Core } from "../core.js";
import { destroyInOrder, Retirements } from "./retirements.js";
import { Slot } from "./slot.js";
import { ownerOf, type Version } from "./version.js";

const BACKOFF = { first: 100, longest: 30_000 };

/** The names of one orchestrator: it starts plugins in dependency order, and stops them in reverse. */
export class Registry {
  readonly slots = new Map<string, Slot>();
  /** While a reload sets them up: the versions that are about to take over a name. */
  readonly staged = new Map<string, Version>();
  readonly retirements: Retirements;
  private readonly renewals = new Set<Promise<void>>();
  private readonly toolLists = new WeakMap<Version, Promise<Description>>();

  constructor(private readonly core: Core) {
    this.retirements = new Retirements(core);
  }

  /** Gives the name to `version`. */
  install(version: Version, isRemote: boolean): void {
    const { name } = version.entry;
    const slot = this.slots.get(name) ?? new Slot(this.core, version, isRemote);
    Object.assign(slot, { isRemote, failures: 0, retryAt: 0 });
    slot.unserve ??= this.core.dispatcher.serve(name, slot);
    this.slots.set(name, slot);
    slot.install(version);
    this.core.events.invalidate();
  }

  /** Frees the name. */
  remove(name: string): Slot | undefined {
    const slot = this.slots.get(name);
    this.slots.delete(name);
    this.core.events.invalidate();
    return slot;
  }

  /** Resolves when the slot's plugin is active, or throws why it cannot be. A failed one is tried again, ever later. */
  async activate(slot: Slot): Promise<void> {
    if (slot.version.state === "failed" && now() >= slot.retryAt && !this.core.isClosed) {
      slot.retryAt = now() + Math.min(BACKOFF.longest, BACKOFF.first * 2 ** slot.failures++);
      slot.version = slot.version.again();
    }
    const { version } = slot;
    try {
      await this.start(version);
    } catch (error) {
      // If a reload replaced it meanwhile, the caller goes on to the new version.
      if (slot.version === version) throw error;
    }
    if (slot.version === version) slot.install(version);
  }

  /** Sets the slot's plugin up afresh. Its old life keeps its subscriptions until the new one has its own. */
  renew(slot: Slot): Promise<void> {
    const behind = slot.version;
    const fresh = behind.again();
    const replace = async () => {
      // A failure is kept on the version, which is then tried again like any other that failed.
      await this.start(fresh).catch(() => {});
      const isWanted = slot.version === behind && behind.state === "active";
      if (isWanted) this.install(fresh, false);
      await (isWanted ? behind : fresh).destroy();
    };
    const renewal = replace().finally(() => this.renewals.delete(renewal));
    this.renewals.add(renewal);
    return renewal;
  }

  /** Takes a version to `active`, its dependencies first. */
  async start(version: Version): Promise<void> {
    const { name } = version.entry;
    if (version.held) throw new ConclaveError("UNAVAILABLE", `"${name}" is waiting: ${version.held}`);
    await version.load();
    if (version.state === "validated") version.move("registered");
    const startDependency = (dependency: string) => {
      const [slot, staged] = [this.slots.get(dependency), version.isStaging && this.staged.get(dependency)];
      if (slot && !slot.isRemote) return staged ? this.start(staged) : this.activate(slot);
      return undefined;
    };
    await version.start(() => Promise.all(Object.keys(version.dependencies).map(startDependency)));
    if (version.state === "active") return;
    if (version.state === "loaded")
      throw new ConclaveError("INVALID_CONFIG", version.problems.map(formatProblem).join("\n"));
    throw version.failure ?? new ConclaveError("UNAVAILABLE", `"${name}" is ${version.state}`, { retryable: false });
  }

  /** The plugin that provides a service. One named after the service counts even before it has been set up. */
  providerOf(service: string): string | undefined {
    if (this.slots.has(service)) return service;
    for (const [name, { version }] of this.slots) {
      if (version.services.has(service) || this.staged.get(name)?.services.has(service)) return name;
    }
    for (const { services, entry } of this.retirements.versions) if (services.has(service)) return entry.name;
    return this.core.remote?.providerOf(service);
  }

  async describe(name: string): Promise<Description> {
    const owner = ownerOf(name, this.slots) ?? name;
    const slot = this.core.dispatcher.slot(owner);
    if (owner !== name) {
      const { tools = [] } = await this.describe(owner);
      const tool = tools.find((each) => `${owner}.${each.name}` === name);
      if (tool) return { ...tool, name };
      const near = didYouMean(name, [...this.slots.keys(), ...tools.map((each) => `${owner}.${each.name}`)]);
      throw new ConclaveError("NOT_FOUND", `there is no plugin or tool "${name}"${near}`);
    }
    if (slot.isRemote && this.core.remote) return this.core.remote.describe(name);
    if (!slot.version.instance || slot.version.state === "failed") await this.activate(slot);
    return slot.version.instance?.traits.hasTools ? this.withTools(slot.version) : slot.version.describe();
  }

  async close(): Promise<void> {
    await Promise.all([this.retirements.close(), ...this.renewals]);
    await destroyInOrder([...this.slots.values()].map((slot) => slot.version));
  }

  /** Asks a plugin for its tools, wherever it runs. */
  listTools(name: string): Promise<Description[]> {
    return new Promise((resolve, reject) => {
      const call = new Call({ id: randomUUID() }, undefined, "", name, ({ error, output }) =>
        error ? reject(error) : resolve(output as Description[]),
      );
      call.operation = { kind: "service", name: toolsService(name), method: "list" };
      this.core.dispatcher.send(call, []);
    });
  }

  private withTools(version: Version): Promise<Description> {
    let listed = this.toolLists.get(version);
    if (!listed) {
      listed = this.listTools(version.entry.name).then((tools) => ({ ...version.describe(), tools }));
      listed.catch(() => this.toolLists.delete(version));
      this.toolLists.set(version, listed);
    }
    return listed;
  }
}
