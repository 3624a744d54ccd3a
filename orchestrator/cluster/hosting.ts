import { hostname } from "node:os";
import { type Call, now } from "../../protocol/call.js";
import type { Dispose } from "../../protocol/context.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Link } from "../../protocol/nats/link.js";
import type { Announcement, Offer } from "../../protocol/nats/notices.js";
import { Presence } from "../../protocol/nats/presence.js";
import type { NatsTransport } from "../../protocol/nats/transport.js";
import type { Handler } from "../../protocol/transport.js";
import type { Core } from "../core.js";
import type { Plan } from "../plan.js";
import { Queue } from "../queue.js";
import type { Slot } from "../slot.js";

/** The plugins that this process serves to others: those of its groups, and no other. */
export class Hosting {
  private readonly served = new Map<string, Dispose>();
  private readonly about: Omit<Announcement, "plugins">;
  private presence: Presence | undefined;
  private isUpdateDue = false;
  /** The plan that `served` was made from. */
  private plan: Plan | undefined;
  /** Failed plugins whose start is being tried again. */
  private readonly retrying = new Set<Slot>();

  constructor(
    private readonly core: Core,
    private readonly link: Link,
    private readonly transport: NatsTransport,
  ) {
    this.about = { groups: core.groups, host: hostname(), pid: process.pid, startedAt: Date.now() };
    if (core.groups.length) link.on("tick", () => this.retryFailed());
  }

  sync(): void {
    const names = new Set(this.slots().map(({ version }) => version.entry.name));
    this.plan = this.core.plan;
    // First, so that no caller has a call with a worker that it has not heard of.
    if (this.core.groups.length) this.announce();
    for (const [name, unserve] of this.served) if (!names.has(name) && this.served.delete(name)) unserve();
    for (const name of names) {
      if (!this.served.has(name)) this.served.set(name, this.transport.serve(name, this.handler()));
    }
  }

  announce(news?: Pick<Announcement, "draining" | "takesRuns">): void {
    Object.assign(this.about, news);
    this.presence ??= new Presence(this.link, this.core.plan.source.dir, () => this.describe());
    this.presence.update();
  }

  /** A plugin, a subscription or a service has come or gone. */
  changed(): void {
    if (!this.presence || this.isUpdateDue || this.about.draining) return;
    this.isUpdateDue = true;
    queueMicrotask(() => {
      this.isUpdateDue = false;
      // A reload goes on until the old versions have drained, which calls to the new ones must not wait for.
      if (this.plan && this.plan !== this.core.plan && !this.about.draining) this.sync();
      else this.presence?.update();
    });
  }

  async drain(): Promise<void> {
    if (this.presence) this.announce({ draining: true });
    await this.transport.drain();
  }

  async leave(clean: boolean): Promise<void> {
    await this.presence?.leave(clean);
  }

  /** Callers pass over a plugin that has failed here, so no call would try its start again. */
  private retryFailed(): void {
    if (!this.plan || this.core.isClosed) return;
    for (const slot of this.slots()) {
      if (slot.version.state !== "failed" || this.retrying.has(slot) || now() < slot.retryAt) continue;
      const done = () => {
        this.retrying.delete(slot);
        this.changed();
      };
      this.retrying.add(slot);
      this.changed();
      this.core.registry.activate(slot).then(done, done);
    }
  }

  private slots(): Slot[] {
    const { groups, registry } = this.core;
    return [...registry.slots.values()].filter(({ version: { entry } }) => {
      return entry.enabled && entry.group !== undefined && groups.includes(entry.group);
    });
  }

  private describe(): Announcement {
    const subscriptions = this.core.events.local();
    const plugins = this.slots().map(
      ({ version, timeout }): Offer => ({
        ...(version.instance ? version.describe() : { name: version.entry.name }),
        hasTools: version.instance?.traits.hasTools,
        timeout: Number.isFinite(timeout) ? timeout : null,
        approval: version.entry.approval,
        idempotent: version.entry.idempotent,
        services: [...version.services.keys()],
        subscriptions: subscriptions
          .filter(([, { plugin }]) => plugin === version.entry.name)
          .map(([event, { subscription, priority }]) => ({ event, subscription, priority })),
      }),
    );
    const failed = this.slots().filter((slot) => slot.version.state === "failed" || this.retrying.has(slot));
    return { ...this.about, plugins, failed: failed.map(({ version }) => version.entry.name) };
  }

  /**
   * Calls wait here, and not in the plugin's own queue behind its middleware, so that nothing of them has run and
   * another replica can still take them.
   */
  private handler(): Handler {
    const { dispatcher, registry } = this.core;
    const waiting = { settled: (call: Call) => dispatcher.inFlight.delete(call) };
    const leave = ({ to, error, runningAt }: Call) => {
      // Behind code that will not stop, each waiting call would otherwise be given up only after a wait of its own.
      if (error && !runningAt && registry.slots.get(to)?.queue.isStuck) line.giveUp();
      line.leave();
    };
    const line: Queue = new Queue((call: Call, payload: Json) => {
      // From here on its deadline and its place are the dispatcher's to keep.
      dispatcher.inFlight.delete(call);
      call.exclusive = false;
      call.onSettle(leave);
      dispatcher.send(call, payload);
    });
    return (call, payload) => {
      const slot = registry.slots.get(call.to);
      if (!slot || slot.isRemote) return call.reject(new ConclaveError("UNAVAILABLE", `"${call.to}" has moved`));
      line.limit = slot.queue.limit;
      line.capacity = slot.queue.capacity;
      call.limit(slot.timeout);
      line.enter(call, payload);
      if (call.queue !== line) return;
      call.tracker = waiting;
      dispatcher.inFlight.add(call);
    };
  }
}
