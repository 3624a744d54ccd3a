import { hostname } from "node:os";
import type { Plan } from "../../config/plan.js";
import type { Bus } from "../../protocol/nats/bus.js";
import type { Announcement, Offer } from "../../protocol/nats/notices.js";
import { Presence } from "../../protocol/nats/presence.js";
import type { NatsTransport } from "../../protocol/nats/transport.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import type { Slot } from "../lifecycle/slot.js";
import type { ClusterParts } from "./parts.js";
import { type ReplicaQueueParts, replicaQueue } from "./replica-queue.js";

type Parts = Pick<ClusterParts, "config" | "events" | "definitions"> & ReplicaQueueParts;

/** The plugins that this process serves to others: those of its groups, and no other. */
export class HostedPlugins {
  private readonly served = new Map<string, Dispose>();
  private readonly about: Omit<Announcement, "plugins">;
  private presence: Presence | undefined;
  private isUpdateDue = false;
  /** The plan that `served` was made from. */
  private plan: Plan | undefined;
  /** Failed plugins whose start is being tried again. */
  private readonly retrying = new Set<Slot>();

  constructor(
    private readonly parts: Parts,
    private readonly bus: Bus,
    private readonly transport: NatsTransport,
  ) {
    this.about = { groups: parts.config.groups, host: hostname(), pid: process.pid, startedAt: Date.now() };
    if (parts.config.groups.length) bus.on("tick", () => this.retryFailed());
  }

  sync(): void {
    const names = new Set(this.slots().map(({ version }) => version.entry.name));
    this.plan = this.parts.config.plan;
    // The announcement goes first, so that no caller has a call with a worker that it has not heard of.
    if (this.parts.config.groups.length) this.announce();
    for (const [name, unserve] of this.served) if (!names.has(name) && this.served.delete(name)) unserve();
    for (const name of names) {
      if (!this.served.has(name)) this.served.set(name, this.transport.serve(name, replicaQueue(this.parts)));
    }
  }

  announce(news?: Pick<Announcement, "draining" | "takesRuns">): void {
    Object.assign(this.about, news);
    this.presence ??= new Presence(this.bus, this.parts.config.plan.source.dir, () => this.describe());
    this.presence.update();
  }

  /** Announces this worker again soon, as a plugin, a subscription or a service has come or gone. */
  changed(): void {
    if (!this.presence || this.isUpdateDue || this.about.draining) return;
    this.isUpdateDue = true;
    queueMicrotask(() => {
      this.isUpdateDue = false;
      // A reload goes on until the old versions have drained, which calls to the new ones must not wait for.
      if (this.plan && this.plan !== this.parts.config.plan && !this.about.draining) this.sync();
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
    if (!this.plan) return;
    for (const slot of this.slots()) {
      if (this.retrying.has(slot) || !this.parts.registry.isDueToRestart(slot)) continue;
      const done = () => {
        this.retrying.delete(slot);
        this.changed();
      };
      this.retrying.add(slot);
      this.changed();
      this.parts.registry.activate(slot).then(done, done);
    }
  }

  private slots(): Slot[] {
    const { registry } = this.parts;
    const { groups } = this.parts.config;
    return [...registry.slots.values()].filter(({ version: { entry } }) => {
      return entry.enabled && entry.group !== undefined && groups.includes(entry.group);
    });
  }

  private describe(): Announcement {
    const subscriptions = this.parts.events.local();
    const plugins = this.slots().map(
      ({ version, timeout }): Offer => ({
        ...(version.instance ? version.describe() : { name: version.entry.name }),
        hasTools: version.instance?.traits.hasTools,
        coordinator: version.coordinator,
        timeout: Number.isFinite(timeout) ? timeout : null,
        // A rule with terms is applied here, when the call arrives.
        approval: version.entry.approval === true,
        idempotent: version.setting("idempotent") ?? false,
        stamp: this.parts.definitions.stampOf(version.entry.name),
        services: [...version.registrations.services.keys()],
        subscriptions: subscriptions
          .filter(([, { plugin }]) => plugin === version.entry.name)
          .map(([event, { subscription, priority }]) => ({ event, subscription, priority })),
      }),
    );
    const failed = this.slots().filter((slot) => slot.version.state === "failed" || this.retrying.has(slot));
    return { ...this.about, plugins, failed: failed.map(({ version }) => version.entry.name) };
  }
}
