import { ConclaveError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/plugin/context.js";
import type { Instance } from "../../protocol/plugin/instance.js";
import type { Placement } from "../../protocol/plugin/placement.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import type { Problem } from "../../protocol/settings/problems.js";
import type { Bundle } from "../code/bundle.js";
import { Runners } from "../runners/index.js";
import { checkNode } from "../runners/node.js";
import type { Sandbox } from "../sandbox/index.js";
import { cannotSee, withheldFromCode } from "../sandbox/variables.js";
import { Backlog } from "./backlog.js";
import { type LoadedWorker, Pool } from "./pool.js";
import { ProbeCache } from "./probe-cache.js";
import { Worker } from "./worker.js";

/** Loads plugins into workers outside the host's own thread, and ends those workers at the close. */
export class IsolatedLoader {
  private readonly runners: Runners;
  private readonly workers = new Set<Worker>();
  private isClosed = false;

  constructor(private readonly sandbox: Sandbox) {
    this.runners = new Runners(sandbox);
  }

  async load(placement: Placement, bundle: Bundle, scope: ConfigScope, log: Log): Promise<Instance> {
    if (placement.isolation === "process") {
      await checkNode(this.sandbox, placement);
      const { env, spawn } = placement.permissions;
      const unseen = withheldFromCode(bundle.program.code, spawn ? [...env, "PATH"] : env);
      if (unseen.length) log.warn(`"${placement.name}" ${cannotSee(unseen)}`);
    }
    const backlog = new Backlog(placement);
    const open = () => this.open(placement, bundle, log, backlog);
    const cache = new ProbeCache(placement, bundle.hash);
    let probe = await cache.read();
    let opened: LoadedWorker | undefined;
    if (!probe) {
      opened = await open();
      probe = opened.probe;
      await cache.write(probe);
    }
    if (probe.needsRecording) scope.requireRecording();
    for (const file of probe.dataFiles) scope.dependOn?.(file);
    const problemOf = (name: string, message?: string): Problem[] =>
      message ? [{ path: pathTo(name, placement.config) ?? [], message }] : [];
    const dangling = [
      ...probe.references.flatMap((name) => problemOf(name, scope.reference(name))),
      ...probe.mentions.flatMap((name) => problemOf(name, scope.mention?.(name))),
    ];
    return new Pool(placement, log, probe, [...probe.problems, ...dangling], open, opened);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.runners.beginClose();
    await Promise.all([...this.workers].map((worker) => worker.kill()));
    await this.runners.close();
  }

  private async open(placement: Placement, bundle: Bundle, log: Log, backlog: Backlog): Promise<LoadedWorker> {
    const endTurn = await this.runners.turn();
    let worker: Worker | undefined;
    try {
      const launch = await this.runners.launcher(placement, bundle);
      if (this.isClosed) throw new ConclaveError("UNAVAILABLE", "the app is closed");
      const started = new Worker(launch, placement, log, backlog);
      worker = started;
      this.workers.add(started);
      started.ended.then(() => this.workers.delete(started));
      return { worker, probe: await worker.open(bundle.program) };
    } catch (error) {
      await worker?.kill();
      throw error;
    } finally {
      endTurn();
    }
  }
}

/** Where in the config a name was written. A guest's schema learns the name, but not its place. */
function pathTo(name: string, value: unknown): Problem["path"] | undefined {
  if (value === name) return [];
  if (typeof value !== "object" || value === null) return undefined;
  for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const below = key === name ? [] : pathTo(name, child);
    if (below) return [key, ...below];
  }
  return undefined;
}
