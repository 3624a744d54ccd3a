import { STORE } from "../../config/plan.js";
import type { Call } from "../../protocol/call/call.js";
import { CUT_OFF_BY_RELOAD } from "../../protocol/call/cancellation.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { InFlight } from "../dispatch/in-flight.js";
import type { ActiveConfig } from "./active-config.js";
import type { Slot } from "./slot.js";
import type { Version } from "./version.js";

/** Versions that a reload has replaced or removed, while their calls finish. */
export class Retirements {
  /** Removed names. Runs that began before the removal can still reach them. */
  readonly leaving = new Map<string, Slot>();
  readonly versions = new Set<Version>();
  private readonly waits = new Set<{ isIdle(): boolean; end(): void }>();
  private readonly pending = new Set<Promise<void>>();

  constructor(private readonly deps: { config: ActiveConfig; inFlight: InFlight }) {}

  /**
   * Lets their calls finish, for `drain` at most, then disposes them. They go together, since one may still need
   * another. Resolves when they are disposed or, if that must wait, at once.
   */
  async retire(outgoing: Map<Version, Slot>): Promise<void> {
    for (const version of outgoing.keys()) this.versions.add(version);
    const isLeaving = (slot: Slot) => this.leaving.get(slot.version.entry.name) === slot;
    // A version from an earlier reload that is still draining may yet call a name that goes now.
    const earlier = [...outgoing.values()].some(isLeaving) ? [...this.waits] : [];
    const isIdle = () =>
      earlier.every((wait) => !this.waits.has(wait)) &&
      [...outgoing].every(([version, slot]) => (isLeaving(slot) ? slot.queue : version).running === 0);
    const dispose = async () => {
      const reason = new ConclaveError("CANCELLED", CUT_OFF_BY_RELOAD);
      for (const call of isIdle() ? [] : this.deps.inFlight.calls)
        if (outgoing.has(call.servedBy as Version)) call.abort(reason);
      await destroyInOrder([...outgoing.keys()]);
      for (const [version, slot] of outgoing) {
        if (isLeaving(slot) && slot.version === version) this.leaving.delete(version.entry.name);
        // Calls whose code never stopped give up their places.
        while (version.running > 0) slot.leave(version);
        this.check();
        this.versions.delete(version);
      }
    };
    if (isIdle()) return dispose();
    const retiring = this.drain(isIdle).then(dispose);
    this.pending.add(retiring);
    void retiring.finally(() => this.pending.delete(retiring));
  }

  /** The callee's outgoing version, if the caller is on its way out too: its last calls and `dispose` may need it. */
  formerFor({ to, parent, run }: Call): Version | undefined {
    if (!this.versions.has((parent?.servedBy ?? run.startedBy) as Version)) return undefined;
    return [...this.versions].findLast(({ entry, state }) => entry.name === to && state === "active");
  }

  /** To be called whenever a call's code has stopped. */
  check(): void {
    if (this.waits.size) for (const wait of this.waits) if (wait.isIdle()) wait.end();
  }

  /** Waits for no more calls. */
  async close(): Promise<void> {
    for (const wait of this.waits) wait.end();
    await Promise.all(this.pending);
  }

  private drain(isIdle: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.waits.delete(wait);
        resolve();
      };
      const wait = { isIdle, end };
      const timer = setTimeout(end, this.deps.config.plan.config.drain);
      this.waits.add(wait);
    });
  }
}

/** Destroys versions all at once, but none before those among them that depend on it. Every plugin may need the store. */
export async function destroyInOrder(versions: Version[]): Promise<void> {
  const dependents = new Map(versions.map((version) => [version.entry.name, [] as Version[]]));
  const ofStore = new Set([STORE]);
  for (const name of ofStore) {
    const { dependencies = {} } = versions.find(({ entry }) => entry.name === name) ?? {};
    for (const dependency of Object.keys(dependencies)) ofStore.add(dependency);
  }
  for (const version of versions) {
    const needs = version.state === "active" ? Object.keys(version.dependencies) : [];
    for (const name of ofStore.has(version.entry.name) ? needs : [...needs, STORE]) dependents.get(name)?.push(version);
  }
  const destructions = new Map<Version, Promise<void>>();
  const destroy = (version: Version): Promise<void> => {
    const afterDependents = async () => {
      await Promise.all(dependents.get(version.entry.name)?.map(destroy) ?? []);
      await version.destroy();
    };
    if (!destructions.has(version)) destructions.set(version, Promise.resolve().then(afterDependents));
    return destructions.get(version) as Promise<void>;
  };
  await Promise.all(versions.map(destroy));
}
