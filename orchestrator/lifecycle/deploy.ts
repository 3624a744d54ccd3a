import { isDeepStrictEqual } from "node:util";
import { configError } from "../../config/document.js";
import { type Entry, type Plan, STORE } from "../../config/plan.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Core } from "../core.js";
import { destroyInOrder } from "./retirements.js";
import { findHolds, needsRestart, report, review, type Versions } from "./review.js";
import type { Slot } from "./slot.js";
import { Version } from "./version.js";

/** The names that a reload touched. */
export type Changes = { added: string[]; replaced: string[]; removed: string[] };

/**
 * Makes the running plugins match a plan. All that changed is loaded, checked and set up before anything is replaced,
 * so a fault leaves the old versions serving. On the first deploy only a faulty config is fatal.
 */
export async function deploy(core: Core, plan: Plan): Promise<Changes> {
  const deployment = new Deployment(core, plan);
  core.deploying = plan;
  try {
    await deployment.load();
    await deployment.setUp();
  } catch (error) {
    await deployment.rollBack();
    throw error;
  }
  return deployment.commit();
}

class Deployment {
  private readonly current: Versions;
  private next: Versions = new Map();
  /** Why each plugin that lacks a dependency must wait. */
  private holds = new Map<string, string>();
  /** How many calls each name had finished when this began, or -1 if it was busy. */
  private readonly finished: Map<string, number>;

  constructor(
    private readonly core: Core,
    private readonly plan: Plan,
  ) {
    this.current = new Map([...core.registry.slots].map(([name, slot]) => [name, slot.version]));
    this.finished = new Map(
      [...core.registry.slots].map(([name, { stats, queue }]) => [name, queue.running ? -1 : stats.calls]),
    );
  }

  /** Loads what has changed, and throws every fault that the config has. */
  async load(): Promise<void> {
    const { core, plan } = this;
    await this.loadEntries([...plan.entries.values()].filter(({ name }) => name !== STORE));
    await this.loadEntries(this.chooseStore());

    const problems = [...plan.problems, ...review(this.next, plan), ...needsRestart(core.plan, plan)];
    this.holds = await findHolds(this.next, this.isLocal, problems);
    if (problems.length) throw configError(plan.source, problems, core.secrets);
    this.refuseStoreChange();
    // A plugin that loses a dependency is disposed, and waits in a new life.
    for (const [name, version] of this.next) {
      if (this.holds.has(name) && version.state === "active") this.next.set(name, version.again());
    }
    if (this.current.size > 0) this.refuseFailures();
  }

  /** Sets up what is warm, and what replaces a version that is in use. */
  async setUp(): Promise<void> {
    const { registry, isLazy } = this.core;
    for (const version of this.fresh) {
      version.held = this.holds.get(version.entry.name);
      // A setup may call other plugins, and must meet the ones that it will be living with.
      if (this.current.has(version.entry.name)) registry.staged.set(version.entry.name, version);
      else registry.install(version, !this.isLocal(version));
    }
    const isInUse = (version: Version) => this.current.get(version.entry.name)?.state === "active";
    await this.start(this.fresh.filter((version) => isInUse(version) || (version.setting("warm") && !isLazy)));
    this.refuseFailures();
    // A run may have opened the store while the others were set up.
    this.refuseStoreChange();
  }

  async rollBack(): Promise<void> {
    const { registry } = this.core;
    registry.staged.clear();
    for (const name of this.added) registry.remove(name)?.unserve?.();
    await destroyInOrder(this.fresh);
  }

  async commit(): Promise<Changes> {
    const { core, next, fresh, holds } = this;
    const { registry } = core;
    const changes = {
      added: this.added,
      replaced: [...registry.staged.keys()],
      removed: [...this.current.keys()].filter((name) => !next.has(name)),
    };
    const slots = [...changes.replaced, ...changes.removed].map((name) => registry.slots.get(name) as Slot);
    const outgoing = new Map(slots.map((slot) => [slot.version, slot]));
    const freed = [...next.values()].filter((version) => version.held && !holds.has(version.entry.name));

    for (const [name, version] of next) {
      version.held = holds.get(name);
      if (version.state === "validated" && !version.held) version.move("registered");
    }
    for (const [name, version] of registry.staged) {
      const { stats, queue } = registry.slots.get(name) as Slot;
      const wasBusy = queue.running > 0 || stats.calls !== this.finished.get(name);
      version.isBehind = wasBusy && version.state === "active" && version.setting("concurrency") === "serial";
      registry.install(version, !this.isLocal(version));
    }
    for (const name of changes.removed) registry.retirements.leaving.set(name, registry.remove(name) as Slot);
    registry.staged.clear();
    core.adopt(this.plan);

    await this.start(freed.filter((version) => version.setting("warm")));
    for (const version of fresh) report(version);
    await registry.retirements.retire(outgoing);
    return changes;
  }

  private get fresh(): Version[] {
    return [...this.next.values()].filter((version) => this.current.get(version.entry.name) !== version);
  }

  private get added(): string[] {
    return [...this.next.keys()].filter((name) => !this.current.has(name));
  }

  private readonly isLocal = (version: Version): boolean => !this.core.isRemote(version.entry, this.plan);

  private async loadEntries(entries: Entry[]): Promise<void> {
    for (const [name, version] of await Promise.all(entries.map((entry) => this.choose(entry)))) {
      this.next.set(name, version);
    }
    await Promise.all(this.fresh.filter(this.isLocal).map((version) => version.load()));
  }

  /** Only loaded plugins can say that they pause runs. A lasting store stays after they go, as runs may wait in it. */
  private chooseStore(): Entry[] {
    const { entries, lastingStore } = this.plan;
    const isInForce = isDeepStrictEqual(this.current.get(STORE)?.entry, lastingStore);
    if (lastingStore && (isInForce || this.pausing)) entries.set(STORE, lastingStore);
    const entry = entries.get(STORE);
    return entry ? [entry] : [];
  }

  private get pausing(): Version | undefined {
    return [...this.next.values()].find((version) => version.needsRecording);
  }

  /** A lasting store replaces `memory` only while that is unopened, or the conversations in it would be lost. */
  private refuseStoreChange(): void {
    const { plan, core, pausing } = this;
    const store = this.current.get(STORE);
    if (!pausing || store?.state !== "active" || isDeepStrictEqual(store.entry, plan.entries.get(STORE))) return;
    const message =
      "can pause a run, which the memory store that is in use would lose on a restart; " +
      "start with store: sqlite, or set store: memory to accept that";
    throw configError(plan.source, [{ path: pausing.entry.at, message }], core.secrets);
  }

  /** The running version if nothing about the entry has changed, or else a new one. */
  private async choose(entry: Entry): Promise<[string, Version]> {
    const old = this.current.get(entry.name);
    const isSame = old && isDeepStrictEqual(old.entry, entry) && !(await old.isStale());
    return [entry.name, isSame ? old : new Version(this.core, entry, this.plan)];
  }

  /** A failure is kept on its version. */
  private async start(versions: Version[]): Promise<void> {
    await Promise.allSettled(versions.filter(this.isLocal).map((version) => this.core.registry.start(version)));
  }

  private refuseFailures(): void {
    const isFirst = this.current.size === 0;
    const fatal = this.fresh.flatMap(({ failure }) =>
      failure && (!isFirst || failure.code === "INVALID_CONFIG") ? [failure] : [],
    );
    if (fatal[0]) throw new ConclaveError(fatal[0].code, fatal.map(({ message }) => message).join("\n"));
  }
}
