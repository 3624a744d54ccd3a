import { once } from "node:events";
import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Bus } from "../../protocol/nats/bus.js";
import { type Offer, TICK } from "../../protocol/nats/notices.js";
import type { Roster } from "../../protocol/nats/roster.js";
import type { NatsTransport } from "../../protocol/nats/transport.js";
import type { CoordinatorTraits, Description } from "../../protocol/plugin/context.js";
import type { Stamp } from "../../protocol/plugin/waits.js";
import type { Remote, Subscriber } from "../dispatch/remote.js";
import type { ClusterParts } from "./parts.js";

/** How long a plugin that nobody has announced is waited for. */
const ANSWER_WAIT = 500;

type Parts = Pick<ClusterParts, "registry" | "events" | "supervisor">;

/** The plugins that other processes host, as their workers have announced them. */
export class RemotePlugins implements Remote {
  constructor(
    private readonly parts: Parts,
    private readonly bus: Bus,
    private readonly roster: Roster,
    private readonly transport: NatsTransport,
    readonly changed: () => void,
  ) {
    roster.on("change", () => parts.events.invalidate());
    bus.reader.listen(bus.subjects.stop, (message) => {
      if (message.kind !== "notify" || message.topic !== "stop") return false;
      bus.reader.withBody(message, ({ payload }) => void parts.supervisor.cancel(({ id }) => id === payload));
      return true;
    });
  }

  get id(): string {
    return this.bus.id;
  }

  hasPulse(id: string): Promise<boolean> {
    return once(this.roster, `pulse ${id}`, { signal: AbortSignal.timeout(2 * TICK) }).then(Boolean, () => false);
  }

  catchUp(): Promise<void> | undefined {
    return this.bus.catchUp();
  }

  cancelRun(id: string): void {
    this.bus.notify(this.bus.subjects.stop, "stop", id);
  }

  isIdempotent(name: string): boolean {
    return this.transport.isIdempotent(name);
  }

  coordinatorOf(name: string): CoordinatorTraits | undefined {
    return this.roster.offer(name)?.coordinator;
  }

  needsApproval(name: string): boolean {
    return this.roster.someOffer(name, ({ approval }) => approval === true);
  }

  stampsOf(name: string): Stamp[] {
    return this.offers().flatMap((offer) => (offer.name === name && offer.stamp) || []);
  }

  send(call: Call, payload: Json): void {
    const { version } = this.parts.registry.slot(call.to);
    if (version.entry.enabled) this.transport.send(call, payload);
    else call.reject(new ConclaveError("UNAVAILABLE", `"${call.to}" is disabled`, { retryable: false }));
  }

  async describe(name: string): Promise<Description & { hasTools?: boolean }> {
    if (!this.roster.offer(name)) await this.roster.rollCall(() => this.roster.offer(name) !== undefined, ANSWER_WAIT);
    const offer = this.roster.offer(name);
    if (!offer) throw this.transport.noWorkerError(name);
    const { kind, version, input, output, hasTools } = offer;
    const { description = offer.description } = this.parts.registry.slot(name).version.entry;
    return structuredClone({ name, kind, description, version, input, output, hasTools });
  }

  subscribers(): [event: string, Subscriber][] {
    const all = this.offers().flatMap(({ name: plugin, subscriptions = [] }) =>
      subscriptions.map(({ event, ...rest }): [string, Subscriber] => [event, { plugin, ...rest }]),
    );
    // Each replica announces the same ones, and an event is for one replica.
    const key = ([event, { plugin, subscription }]: [string, Subscriber]) => `${plugin} ${subscription} ${event}`;
    return [...new Map(all.map((each) => [key(each), each])).values()];
  }

  providerOf(service: string): string | undefined {
    return this.offers().find(({ services }) => services?.includes(service))?.name;
  }

  /** The offers of the plugins that this config gives to workers. An announcement alone adds no plugin. */
  private offers(): Offer[] {
    const { slots } = this.parts.registry;
    return [...this.roster.members.values()]
      .flatMap(({ plugins, draining }) => (draining ? [] : plugins))
      .filter(({ name }) => slots.get(name)?.isRemote && slots.get(name)?.version.entry.enabled);
  }
}
