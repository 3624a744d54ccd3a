import { randomUUID } from "node:crypto";
import { Call, now } from "../protocol/call.js";
import type { Description } from "../protocol/context.js";
import { ConclaveError } from "../protocol/errors.js";
import { toolsService } from "../protocol/instance.js";
import { formatProblem } from "../protocol/problems.js";
import { didYouMean } from "../protocol/suggest.js";
import type { Core } from "./core.js";
import { STORE } from "./plan.js";
import { Slot } from "./slot.js";
import { ownerOf, type Version } from "./version.js";

const BACKOFF = { first: 100, longest: 30_000 };

/** The names of one orchestrator: it starts plugins in dependency order, and stops them in reverse. */
export class Registry {
  readonly slots = new Map<string, Slot>();
  private readonly retiring = new Set<Promise<void>>();
  private readonly toolLists = new WeakMap<Version, Promise<Description>>();

  constructor(private readonly core: Core) {}

  /** Gives the name to `version`, and returns the version that had it. */
  install(version: Version, isRemote: boolean): Version | undefined {
    const { name } = version.entry;
    const existing = this.slots.get(name);
    const previous = existing?.version;
    const slot = existing ?? new Slot(this.core, version, isRemote);
    Object.assign(slot, { isRemote, failures: 0, retryAt: 0 });
    slot.unserve ??= this.core.dispatcher.serve(name, slot);
    this.slots.set(name, slot);
    slot.install(version);
    this.core.events.invalidate();
    return previous;
  }

  /** Frees the name, and returns the version that had it. */
  remove(name: string): Version | undefined {
    const slot = this.slots.get(name);
    slot?.unserve?.();
    this.slots.delete(name);
    this.core.events.invalidate();
    return slot?.version;
  }

  /** Resolves when the slot's plugin is active, or throws why it cannot be. A failed one is tried again, ever later. */
  async activate(slot: Slot): Promise<void> {
    if (slot.version.state === "failed" && now() >= slot.retryAt && !this.core.isClosed) {
      slot.retryAt = now() + Math.min(BACKOFF.longest, BACKOFF.first * 2 ** slot.failures++);
      slot.version = slot.version.again();
    }
    const { version } = slot;
    try {
      await this.start(version, (name) => this.slots.get(name)?.version);
    } catch (error) {
      // If a reload replaced it meanwhile, the caller goes on to the new version.
      if (slot.version === version) throw error;
    }
    if (slot.version === version) slot.install(version);
  }

  /** Takes a version to `active`, its dependencies first. `find` gives the version that goes with a name. */
  async start(version: Version, find: (name: string) => Version | undefined): Promise<void> {
    const { name } = version.entry;
    if (version.held) throw new ConclaveError("UNAVAILABLE", `"${name}" is waiting: ${version.held}`);
    await version.load();
    if (version.state === "validated") version.move("registered");
    const startDependency = (dependency: string) => {
      const [needed, slot] = [find(dependency), this.slots.get(dependency)];
      if (slot?.isRemote) return undefined;
      return slot && slot.version === needed ? this.activate(slot) : needed && this.start(needed, find);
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
    for (const [name, { version }] of this.slots) if (version.services.has(service)) return name;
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

  /** Lets the calls that are running in a replaced version finish, for `drain` at most, then disposes it. */
  retire(version: Version): Promise<void> {
    const retiring = this.drain(version).then(() => version.destroy());
    this.retiring.add(retiring);
    return retiring.finally(() => this.retiring.delete(retiring));
  }

  /** Destroys versions at once where it can, but none before those among them that depend on it. */
  async stopInOrder(versions: Version[], stop: (version: Version) => Promise<void>): Promise<void> {
    const dependents = new Map(versions.map((version) => [version.entry.name, [] as Version[]]));
    for (const version of versions) {
      const needs = version.state === "active" ? Object.keys(version.dependencies) : [];
      for (const name of version.entry.name === STORE ? needs : [...needs, STORE]) dependents.get(name)?.push(version);
    }
    const stops = new Map<Version, Promise<void>>();
    const stopOnce = (version: Version): Promise<void> => {
      const waitThenStop = async () => {
        await Promise.all(dependents.get(version.entry.name)?.map(stopOnce) ?? []);
        await stop(version);
      };
      if (!stops.has(version)) stops.set(version, Promise.resolve().then(waitThenStop));
      return stops.get(version) as Promise<void>;
    };
    await Promise.all(versions.map(stopOnce));
  }

  async close(): Promise<void> {
    await Promise.all(this.retiring);
    const versions = [...this.slots.values()].map((slot) => slot.version);
    await this.stopInOrder(versions, (version) => version.destroy());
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

  private async drain(version: Version): Promise<void> {
    if (version.running === 0) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, this.core.plan.config.drain);
      version.onDrained = () => resolve(clearTimeout(timer));
    });
    const reason = new ConclaveError(
      "CANCELLED",
      `"${version.entry.name}" was replaced, and this call outlasted drain`,
    );
    for (const call of this.core.dispatcher.inFlight.calls) if (call.servedBy === version) call.abort(reason);
  }
}
