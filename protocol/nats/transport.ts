import { setTimeout as sleep } from "node:timers/promises";
import type { Msg } from "@nats-io/transport-node";
import { type Call, now } from "../call.js";
import type { Dispose } from "../context.js";
import type { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Handler, Transport } from "../transport.js";
import type { Inbound } from "./decode.js";
import type { Host } from "./host.js";
import type { Link } from "./link.js";
import { TICK } from "./notices.js";
import type { Outgoing } from "./outgoing.js";
import { Replica } from "./replica.js";
import { type Roster, serves } from "./roster.js";
import { Route, type Routing } from "./route.js";

/** How long a process that is closing waits for its callers to confirm their answers. */
const LAST_CHECKS = 3 * TICK;

/** Calls between processes: a `Route` for each plugin that is called, and a `Replica` for each that is served. */
export class NatsTransport implements Transport {
  private readonly routes = new Map<string, Route>();
  private readonly numbered: Route[] = [];
  private readonly replicas = new Map<string, Replica>();
  private readonly routing: Routing;
  /** Ticks since the server was lost. */
  private outage = 0;

  constructor(
    private readonly link: Link,
    private readonly roster: Roster,
    private readonly host: Host,
  ) {
    this.routing = { link, roster, host, breaks: 0, brokenAt: 0, due: new Set() };
    const noteBreak = () => Object.assign(this.routing, { breaks: this.routing.breaks + 1, brokenAt: now() });
    link.listen(link.subjects.inbox(link.id, "*"), (message, via) => this.receive(message, via), {
      onUnheard: (reply) => this.unheard(reply),
    });
    link.on("flush", () => this.flush());
    link.on("tick", () => this.tick());
    link.on("reconnect", () => {
      noteBreak();
      this.outage = 0;
      for (const replica of this.replicas.values()) replica.reconnected();
      link.flushSoon();
    });
    roster.on("rejoined", noteBreak);
    roster.on("left", (member, clean) => {
      if (clean) this.routing.breaks++;
      // It may still hold calls to a plugin that a reload has taken from it, but no new ones went there.
      for (const [name, route] of this.routes) route.left(member, clean || !serves(member, name));
    });
  }

  send(call: Call, payload: Json): void {
    this.route(call.to).send(call, payload);
  }

  serve(name: string, handler: Handler): Dispose {
    const replica = this.replicas.get(name) ?? new Replica(name, handler, this.link, this.host);
    replica.resume();
    this.replicas.set(name, replica);
    return () => void this.drainReplica(name, replica);
  }

  isIdempotent(name: string): boolean {
    return this.route(name).isIdempotent;
  }

  unserved(name: string): ConclaveError {
    return this.route(name).unserved();
  }

  /** Takes no more calls, and hands those that are waiting to other replicas. */
  async drain(): Promise<void> {
    await Promise.all([...this.replicas].map(([name, replica]) => this.drainReplica(name, replica)));
  }

  /** Says whether every answer is known to have arrived. */
  async finish(): Promise<boolean> {
    const isIdle = () => [...this.replicas.values()].every((replica) => replica.isIdle);
    for (const end = now() + LAST_CHECKS; !isIdle() && now() < end; ) await sleep(20);
    this.check();
    return isIdle();
  }

  private drainReplica(name: string, replica: Replica): Promise<void> {
    return replica.drain(this.roster.replicas(name).some(({ id, draining }) => id !== this.link.id && !draining));
  }

  private route(name: string): Route {
    let route = this.routes.get(name);
    if (!route) {
      route = new Route(name, `${this.numbered.length}-`, this.routing);
      this.numbered.push(route);
      this.routes.set(name, route);
    }
    return route;
  }

  private attempt(id = ""): Outgoing | undefined {
    return this.numbered[Number.parseInt(id, 10)]?.find(id);
  }

  private flush(): void {
    const { due } = this.routing;
    if (!this.link.isUp || due.size === 0) return;
    const routes = [...due];
    due.clear();
    for (const route of routes) route.flush();
  }

  private receive(message: Inbound, via: Msg): boolean {
    const { link } = this;
    if (message.kind === "request") return this.replicas.get(message.to)?.accept(message, via) ?? false;
    if (
      message.kind === "response" ||
      message.topic === "chunk" ||
      message.topic === "usage" ||
      message.topic === "waiting"
    ) {
      // An answer to a call that has ended is late, but not invalid.
      const attempt = this.attempt(message.replyTo);
      if (attempt?.isNext(message.seq)) attempt.take(message, link);
    } else if (message.topic === "redirect" && !message.body) {
      const attempt = this.attempt(message.replyTo);
      if (attempt?.isNext(message.seq))
        this.route(attempt.call.to).again(attempt, attempt.losses, message.payload.node);
    } else if (message.topic === "status") {
      link.open(message, ({ to, sender, payload }) => sender && this.routes.get(to)?.status(sender, payload));
    } else if (message.topic !== "pulse") return this.replicas.get(message.to)?.hear(message) ?? false;
    return true;
  }

  private unheard(reply: string): void {
    for (const id of reply.slice(reply.lastIndexOf(".") + 1).split("_")) {
      const attempt = this.attempt(id);
      if (attempt) this.route(attempt.call.to).unheard(attempt);
    }
  }

  private check(): void {
    this.link.flush();
    for (const route of this.routes.values()) route.check();
    // At once: a request sent before a check that does not list it would be taken as given up.
    this.link.flush();
  }

  private tick(): void {
    const { link } = this;
    if (!link.isUp) {
      const { maxOutage } = link.settings;
      if (++this.outage * TICK < maxOutage) return;
      const reason = `the NATS server has been away for more than ${maxOutage} ms (nats.maxOutage)`;
      for (const route of this.routes.values()) route.abandon(reason);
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
