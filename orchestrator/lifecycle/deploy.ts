import { isDeepStrictEqual } from "node:util";
import { configError } from "../../config/document.js";
import { type Entry, type Plan, STORE } from "../../config/plan.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { ActiveConfig } from "./active-config.js";
import type { Registry } from "./registry.js";
import { destroyInOrder, type Retirements } from "./retirements.js";
import { findBlocked, needsRestart, report, review, type Versions } from "./review.js";
import type { Slot } from "./slot.js";
import { Version, type VersionDeps } from "./version.js";

/** The names that a reload touched. */
export type Changes = { added: string[]; replaced: string[]; removed: string[] };

export interface DeployerDeps {
  config: ActiveConfig;
  registry: Registry;
  retirements: Retirements;
  forVersions: VersionDeps;
}

/** Makes the running plugins match a plan, at the start and at each reload. */
export class Deployer {
  constructor(private readonly deps: DeployerDeps) {}

  /**
   * All that changed is loaded, checked and set up before anything is replaced, so a fault leaves the old versions
   * serving. On the first deploy only a faulty config is fatal.
   */
  async deploy(plan: Plan): Promise<Changes> {
    const deployment = new Deployment(this.deps, plan);
    try {
      await deployment.load();
      await deployment.setUp();
    } catch (error) {
      await deployment.rollBack();
      throw error;
    }
    return deployment.commit();
  }
}

class Deployment {
  private readonly current: Versions;
  private next: Versions = new Map();
  /** The versions that are about to take over a name. */
  private readonly staged: Versions = new Map();
  /** Why each plugin that lacks a dependency must wait. */
  private blocked = new Map<string, string>();
  /** How many calls each name had finished when this began, or -1 if it was busy. */
  private readonly finished: Map<string, number>;

  constructor(
    private readonly deps: DeployerDeps,
    private readonly plan: Plan,
  ) {
    this.current = new Map([...deps.registry.slots].map(([name, slot]) => [name, slot.version]));
    this.finished = new Map(
      [...deps.registry.slots].map(([name, { stats, queue }]) => [name, queue.running ? -1 : stats.calls]),
    );
  }

  /** Loads what has changed, and throws every fault that the config has. */
  async load(): Promise<void> {
    const { plan } = this;
    await this.loadEntries([...plan.entries.values()].filter(({ name }) => name !== STORE));
    await this.loadEntries(this.chooseStore());

    const problems = [...plan.problems, ...review(this.next, plan), ...needsRestart(this.deps.config.plan, plan)];
    this.blocked = await findBlocked(this.next, this.isLocal, problems);
    if (problems.length) throw configError(plan.source, problems, this.deps.forVersions.secrets);
    this.refuseStoreChange();
    // A plugin that loses a dependency is disposed, and waits in a new life.
    for (const [name, version] of this.next) {
      if (this.blocked.has(name) && version.state === "active") this.next.set(name, version.again());
    }
    if (this.current.size > 0) this.refuseFailures();
  }

  /** Sets up what is warm, and what replaces a version that is in use. */
  async setUp(): Promise<void> {
    const { registry, config } = this.deps;
    registry.staging = { plan: this.plan, versions: this.staged };
    for (const version of this.fresh) {
      version.blockedBy = this.blocked.get(version.entry.name);
      // A setup may call other plugins, and must meet the ones that it will be living with.
      if (this.current.has(version.entry.name)) this.staged.set(version.entry.name, version);
      else registry.install(version, !this.isLocal(version));
    }
    const isInUse = (version: Version) => this.current.get(version.entry.name)?.state === "active";
    await this.start(this.fresh.filter((version) => isInUse(version) || (version.setting("warm") && !config.isLazy)));
    this.refuseFailures();
    // A run may have opened the store while the others were set up.
    this.refuseStoreChange();
  }

  async rollBack(): Promise<void> {
    const { registry } = this.deps;
    registry.staging = undefined;
    for (const name of this.added) registry.remove(name);
    await destroyInOrder(this.fresh);
  }

  async commit(): Promise<Changes> {
    const { next, fresh, blocked } = this;
    const { registry, retirements } = this.deps;
    const changes = {
      added: this.added,
      replaced: [...this.staged.keys()],
      removed: [...this.current.keys()].filter((name) => !next.has(name)),
    };
    const slots = [...changes.replaced, ...changes.removed].map((name) => registry.slots.get(name) as Slot);
    const outgoing = new Map(slots.map((slot) => [slot.version, slot]));
    const freed = [...next.values()].filter((version) => version.blockedBy && !blocked.has(version.entry.name));

    for (const [name, version] of next) {
      version.blockedBy = blocked.get(name);
      if (version.state === "validated" && !version.blockedBy) version.move("registered");
    }
    for (const [name, version] of this.staged) {
      const { stats, queue } = registry.slots.get(name) as Slot;
      const wasBusy = queue.running > 0 || stats.calls !== this.finished.get(name);
      version.needsRenewal = wasBusy && version.state === "active" && version.setting("concurrency") === "serial";
      registry.install(version, !this.isLocal(version));
    }
    for (const name of changes.removed) retirements.leaving.set(name, registry.remove(name) as Slot);
    registry.staging = undefined;
    this.adopt();

    await this.start(freed.filter((version) => version.setting("warm")));
    for (const version of fresh) report(version);
    await retirements.retire(outgoing);
    return changes;
  }

  private adopt(): void {
    const { config, forVersions } = this.deps;
    const { logLevel } = this.plan.config;
    config.adopt(this.plan, this.pausing !== undefined);
    forVersions.log.level = forVersions.logLevel ?? logLevel ?? "info";
    for (const { version } of this.deps.registry.slots.values()) version.setLogLevel(logLevel);
  }

  private get fresh(): Version[] {
    return [...this.next.values()].filter((version) => this.current.get(version.entry.name) !== version);
  }

  private get added(): string[] {
    return [...this.next.keys()].filter((name) => !this.current.has(name));
  }

  private readonly isLocal = (version: Version): boolean => !this.deps.config.isRemote(version.entry, this.plan);

  private async loadEntries(entries: Entry[]): Promise<void> {
    for (const [name, version] of await Promise.all(entries.map((entry) => this.choose(entry)))) {
      this.next.set(name, version);
    }
    await Promise.all(this.fresh.map((version) => (this.isLocal(version) ? version.load() : version.peek())));
  }

  /** Only loaded plugins can say that they pause runs. A lasting store stays after they go, as runs may wait in it. */
  private chooseStore(): Entry[] {
    const { entries, lastingStore } = this.plan;
    const isInForce = isDeepStrictEqual(this.current.get(STORE)?.entry, lastingStore);
    if (lastingStore && (isInForce || this.pausing || this.plan.config.schedules)) {
      entries.set(STORE, lastingStore);
      this.plan.isStoreVolatile = false;
    }
    const entry = entries.get(STORE);
    return entry ? [entry] : [];
  }

  private get pausing(): Version | undefined {
    return [...this.next.values()].find((version) => version.mayPause);
  }

  /** A lasting store replaces `memory` only while that is unopened, or the conversations in it would be lost. */
  private refuseStoreChange(): void {
    const { plan, pausing } = this;
    const store = this.current.get(STORE);
    if (!pausing || store?.state !== "active" || isDeepStrictEqual(store.entry, plan.entries.get(STORE))) return;
    const message =
      "can pause a run, which the memory store that is in use would lose on a restart; " +
      "start with store: sqlite, or set store: memory to accept that";
    throw configError(plan.source, [{ path: pausing.entry.at, message }], this.deps.forVersions.secrets);
  }

  /** The running version if nothing about the entry has changed, or else a new one. */
  private async choose(entry: Entry): Promise<[string, Version]> {
    const old = this.current.get(entry.name);
    const isSame = old && isDeepStrictEqual(old.entry, entry) && !(await old.isStale());
    return [entry.name, isSame ? old : new Version(this.deps.forVersions, entry, this.plan)];
  }

  /** A failure is kept on its version. */
  private async start(versions: Version[]): Promise<void> {
    await Promise.allSettled(versions.filter(this.isLocal).map((version) => this.deps.registry.start(version)));
  }

  private refuseFailures(): void {
    const isFirst = this.current.size === 0;
    const fatal = this.fresh.flatMap(({ failure }) =>
      failure && (!isFirst || failure.code === "INVALID_CONFIG") ? [failure] : [],
    );
    if (fatal[0]) throw new ConclaveError(fatal[0].code, fatal.map(({ message }) => message).join("\n"));
  }
}
