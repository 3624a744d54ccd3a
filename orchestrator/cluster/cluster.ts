import { ConclaveError } from "../../protocol/errors.js";
import { Bus } from "../../protocol/nats/bus.js";
import { openConnection } from "../../protocol/nats/connection.js";
import type { Offer } from "../../protocol/nats/notices.js";
import { Roster } from "../../protocol/nats/roster.js";
import { NatsTransport } from "../../protocol/nats/transport.js";
import type { Remote } from "../dispatch/remote.js";
import { HostedPlugins } from "./hosted.js";
import type { ClusterParts } from "./parts.js";
import { RemotePlugins } from "./remote.js";
import type { RunQueue } from "./run-queue.js";
import type { RunWorker } from "./run-worker.js";
import { StoreCheck } from "./store-check.js";
import { requireSharedHistory } from "./store-sharing.js";
import type { SubmitOptions, Submitted } from "./submitted.js";
import { transportHostOf } from "./transport-host.js";

/** How long workers get to answer a roll call. */
const ROLL_CALL = 300;
/** The pause between tries to reach a store or a work queue that was not there at start. */
const RETRY_WORK = 10_000;

export interface WorkerInfo {
  id: string;
  host?: string;
  pid?: number;
  startedAt?: number;
  groups: string[];
  plugins: Offer[];
  /** The names of the plugins that cannot start just now. */
  failed: string[];
  draining: boolean;
  /** Whether it takes submitted runs. */
  takesRuns: boolean;
}

/** This process's part in a deployment that spans several: `app.cluster`. */
export class Cluster {
  readonly #parts: ClusterParts;
  readonly #bus: Bus;
  readonly #roster: Roster;
  readonly #transport: NatsTransport;
  readonly #hosted: HostedPlugins;
  readonly #storeCheck: StoreCheck;
  #queue: Promise<RunQueue> | undefined;
  #working: Promise<RunWorker | undefined> | undefined;
  #hasSynced = false;

  private constructor(parts: ClusterParts, bus: Bus, onJoin: (remote: Remote) => void) {
    this.#parts = parts;
    this.#bus = bus;
    this.#roster = new Roster(bus);
    this.#transport = new NatsTransport(bus, this.#roster, transportHostOf(parts));
    this.#hosted = new HostedPlugins(parts, bus, this.#transport);
    this.#storeCheck = new StoreCheck(parts, bus);
    onJoin(new RemotePlugins(parts, bus, this.#roster, this.#transport, () => this.#hosted.changed()));
  }

  /** Connects, and gives `onJoin` the other processes. To be called before the first deploy. */
  static async join(parts: ClusterParts, onJoin: (remote: Remote) => void): Promise<Cluster> {
    const { config, source } = parts.config.plan;
    const settings = config.nats as NonNullable<typeof config.nats>;
    const nc = await openConnection(settings, source.dir, ["conclave", ...parts.config.groups].join(" "));
    const cluster = new Cluster(parts, new Bus(nc, settings, parts.log, () => parts.config.limits.payload), onJoin);
    await cluster.discover();
    return cluster;
  }

  /** This process's name among the workers. */
  get id(): string {
    return this.#bus.id;
  }

  /** Whether the server is within reach now. */
  get connected(): boolean {
    return this.#bus.isUp;
  }

  /** Totals since the start. `invalid` counts the messages that were dropped. */
  get stats(): { invalid: number; reconnects: number } {
    return { invalid: this.#bus.reader.invalid, reconnects: this.#bus.reconnects };
  }

  /** The workers of this namespace that answer now. */
  async workers(): Promise<WorkerInfo[]> {
    await this.#roster.rollCall(() => false, ROLL_CALL);
    return [...this.#roster.members.values()].map(({ id, host, pid, startedAt, groups, plugins, ...rest }) => {
      const { failed = [], draining = false, takesRuns = false } = rest;
      return structuredClone({ id, host, pid, startedAt, groups, plugins, failed, draining, takesRuns });
    });
  }

  /** Puts a run on the work queue. Once this resolves, some worker will finish it. */
  async submit(input: unknown, options: SubmitOptions = {}): Promise<Submitted> {
    return (await this.#runQueue()).submit(input, options);
  }

  /** Takes submitted runs from now on, and says whether it can. A process that hosts a group does so unasked. */
  async work(): Promise<boolean> {
    this.#working ??= this.#startWorking("warn");
    return (await this.#working) !== undefined;
  }

  /** Called after the first deploy and after each reload, when the plugins to serve may have changed. */
  async sync(): Promise<void> {
    const parts = this.#parts;
    const isFirst = !this.#hasSynced;
    this.#hasSynced = true;
    // A reload has been made by now, and cannot be refused.
    await requireSharedHistory(parts)
      .then(() => this.#storeCheck.requireOneHistory())
      .catch((error) => (isFirst ? Promise.reject(error) : parts.log.error(error.message)));
    this.#hosted.sync();
    await (isFirst ? this.#bus.requirePermissions() : this.#bus.roundTrip());
    if (isFirst && parts.config.groups.length) await this.work();
  }

  /** Learns who is there before the first plugin is set up, so that an early event finds its subscribers. */
  async discover(): Promise<void> {
    const parts = this.#parts;
    const remote = [...parts.config.plan.entries.values()].filter(
      (entry) => entry.enabled && parts.config.isRemote(entry),
    );
    await this.#roster.rollCall(() => remote.every(({ name }) => this.#roster.offer(name)), ROLL_CALL);
  }

  /** Stops taking new work. */
  async drain(): Promise<void> {
    await Promise.all([this.#hosted.drain(), this.#working?.then((worker) => worker?.stop())]);
  }

  async close(): Promise<void> {
    await this.#hosted.leave(await this.#transport.finish());
    await this.#bus.close();
  }

  async #startWorking(level: "warn" | "debug"): Promise<RunWorker | undefined> {
    const parts = this.#parts;
    try {
      const [{ RunWorker }, queue] = await Promise.all([import("./run-worker.js"), this.#runQueue()]);
      const worker = new RunWorker(parts, queue, await queue.consumer());
      this.#hosted.announce({ takesRuns: true });
      return worker;
    } catch (thrown) {
      const { code, message } = ConclaveError.from(thrown);
      parts.log[level](`this worker takes no submitted runs: ${message}`);
      const retry = () => {
        if (!parts.isClosed()) this.#working = this.#startWorking("debug");
      };
      if (code !== "INVALID_CONFIG") setTimeout(retry, RETRY_WORK).unref();
      return undefined;
    }
  }

  #runQueue(): Promise<RunQueue> {
    this.#queue ??= import("./run-queue.js")
      .then(({ RunQueue }) => RunQueue.open(this.#parts, this.#bus))
      .catch((error) => {
        this.#queue = undefined;
        throw error;
      });
    return this.#queue;
  }
}
