import { setTimeout as sleep } from "node:timers/promises";
import type { Msg } from "@nats-io/transport-node";
import type { Call } from "../call/call.js";
import { now } from "../call/clock.js";
import type { Handler, Transport } from "../call/transport.js";
import type { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Dispose } from "../plugin/context.js";
import type { Bus } from "./bus.js";
import type { Inbound } from "./decode.js";
import type { TransportHost } from "./host.js";
import { TICK } from "./notices.js";
import type { Outgoing } from "./outgoing.js";
import { type ClientState, PluginClient } from "./plugin-client.js";
import { Replica } from "./replica.js";
import { clientOf } from "./request-ids.js";
import { type Roster, serves } from "./roster.js";

/** How long a process that is closing waits for its callers to confirm their answers. */
const LAST_CHECKS = 3 * TICK;

/** Calls between processes: a `PluginClient` for each plugin that is called, and a `Replica` for each that is served. */
export class NatsTransport implements Transport {
  private readonly clients = new Map<string, PluginClient>();
  private readonly clientsByIndex: PluginClient[] = [];
  private readonly replicas = new Map<string, Replica>();
  private readonly state: ClientState;
  /** Ticks since the server was lost. */
  private outage = 0;

  constructor(
    private readonly bus: Bus,
    private readonly roster: Roster,
    private readonly host: TransportHost,
  ) {
    this.state = { bus, roster, host, disconnects: 0, reconnectedAt: 0, due: new Set() };
    const noteReconnect = () =>
      Object.assign(this.state, { disconnects: this.state.disconnects + 1, reconnectedAt: now() });
    bus.reader.listen(bus.subjects.inbox(bus.id, "*"), (message, via) => this.receive(message, via), {
      onNoResponders: (reply) => this.onNoResponders(reply),
    });
    bus.on("flush", () => this.flush());
    bus.on("denied", (subject, error) => {
      for (const client of this.clients.values()) client.onDenied(subject, error);
    });
    bus.on("tick", () => this.tick());
    bus.on("reconnect", () => {
      noteReconnect();
      this.outage = 0;
      for (const replica of this.replicas.values()) replica.reconnected();
      bus.outbox.flushSoon();
    });
    roster.on("rejoined", noteReconnect);
    roster.on("left", (member, clean) => {
      if (clean) this.state.disconnects++;
      // The worker may still hold calls to a plugin that a reload has taken from it, but no new ones went there.
      for (const [name, client] of this.clients) client.losses.onLeft(member, clean || !serves(member, name));
    });
  }

  send(call: Call, payload: Json): void {
    this.client(call.to).send(call, payload);
  }

  serve(name: string, handler: Handler): Dispose {
    const replica = this.replicas.get(name) ?? new Replica(name, handler, this.bus, this.host);
    replica.resume();
    this.replicas.set(name, replica);
    return () => void this.drainReplica(name, replica);
  }

  isIdempotent(name: string): boolean {
    return this.client(name).isIdempotent;
  }

  noWorkerError(name: string): ConclaveError {
    return this.client(name).noWorkerError();
  }

  /** Takes no more calls, and hands those that are waiting to other replicas. */
  async drain(): Promise<void> {
    await Promise.all([...this.replicas].map(([name, replica]) => this.drainReplica(name, replica)));
  }

  /** Waits briefly for callers to confirm their answers, and says whether all have. */
  async finish(): Promise<boolean> {
    const isIdle = () => [...this.replicas.values()].every((replica) => replica.isIdle);
    for (const end = now() + LAST_CHECKS; !isIdle() && now() < end; ) await sleep(20);
    this.check();
    return isIdle();
  }

  private drainReplica(name: string, replica: Replica): Promise<void> {
    return replica.drain(this.roster.replicas(name).some(({ id, draining }) => id !== this.bus.id && !draining));
  }

  private client(name: string): PluginClient {
    let client = this.clients.get(name);
    if (!client) {
      client = new PluginClient(name, this.clientsByIndex.length, this.state);
      this.clientsByIndex.push(client);
      this.clients.set(name, client);
    }
    return client;
  }

  private attempt(id = ""): Outgoing | undefined {
    return this.clientsByIndex[clientOf(id)]?.find(id);
  }

  private flush(): void {
    const { due } = this.state;
    if (!this.bus.isUp || due.size === 0) return;
    const clients = [...due];
    due.clear();
    for (const client of clients) client.flush();
  }

  private receive(message: Inbound, via: Msg): boolean {
    const { bus } = this;
    if (message.kind === "request") return this.replicas.get(message.to)?.accept(message, via) ?? false;
    if (
      message.kind === "response" ||
      message.topic === "chunk" ||
      message.topic === "usage" ||
      message.topic === "called" ||
      message.topic === "progress" ||
      message.topic === "waiting"
    ) {
      // An answer to a call that has ended is late, but not invalid.
      const attempt = this.attempt(message.replyTo);
      if (attempt?.isNext(message.seq)) attempt.take(message, bus, this.host);
    } else if (message.topic === "redirect" && !message.body) {
      const attempt = this.attempt(message.replyTo);
      if (attempt?.isNext(message.seq))
        this.client(attempt.call.to).resend(attempt, attempt.losses, message.payload.node);
    } else if (message.topic === "status") {
      bus.reader.withBody(
        message,
        ({ to, sender, payload }) => sender && this.clients.get(to)?.losses.onStatus(sender, payload),
      );
    } else if (message.topic !== "pulse") return this.replicas.get(message.to)?.onNotice(message) ?? false;
    return true;
  }

  private onNoResponders(reply: string): void {
    for (const id of reply.slice(reply.lastIndexOf(".") + 1).split("_")) {
      const attempt = this.attempt(id);
      if (attempt) this.client(attempt.call.to).onNoResponders(attempt);
    }
  }

  private check(): void {
    this.bus.outbox.flush();
    for (const client of this.clients.values()) client.losses.check();
    // The checks leave at once: a request sent before a check that does not list it would be taken as given up.
    this.bus.outbox.flush();
  }

  private tick(): void {
    const { bus } = this;
    if (!bus.isUp) {
      const { maxOutage } = bus.settings;
      if (++this.outage * TICK < maxOutage) return;
      const reason = `the NATS server has been away for more than ${maxOutage} ms (nats.maxOutage)`;
      for (const client of this.clients.values()) client.abandon(reason);
      return;
    }
    this.check();
    for (const [name, replica] of this.replicas) {
      replica.tick((node) => this.roster.members.has(node));
      if (replica.isServing || !replica.isIdle || this.host.entry(name)) continue;
      replica.close();
      this.replicas.delete(name);
    }
  }
}
