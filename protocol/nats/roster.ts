import { EventEmitter } from "node:events";
import type { Bus } from "./bus.js";
import type { Inbound } from "./decode.js";
import { type Announcement, type Notice, notice, type Offer } from "./notices.js";

/** Ticks without a pulse after which a worker counts as dead: two and a half to three seconds. */
const MAX_SILENCE = 6;
/** Ticks without a pulse for which a worker that is still connected may be only stalled: fifteen seconds. */
export const MAX_STALL = 30;
/** Extra ticks of silence that are allowed after a reconnection, as workers may reconnect later. */
const GRACE = 4;
/** Ticks for which an unresponsive worker is remembered: ten minutes, by when the server's pings have dropped it. */
const UNRESPONSIVE_LIFE = 1200;

export interface Member extends Announcement {
  id: string;
  silence: number;
}

interface RosterEvents {
  change: [];
  /**
   * A worker has gone. With `clean`, it has answered every call that reached it. For a stalled worker, this comes a
   * second time when it is given up.
   */
  left: [member: Member, clean: boolean];
  /** A worker lost its connection for a while, and with it perhaps some messages. */
  rejoined: [];
  /** A pulse has come, from a member or from a worker that is not yet one. */
  [pulse: `pulse ${string}`]: [];
}

/** The workers of a namespace, as they have announced themselves. */
export class Roster extends EventEmitter<RosterEvents> {
  readonly members = new Map<string, Member>();
  /** Workers that have gone silent. The server may think that they are connected, and go on giving them calls. */
  private readonly unresponsive = new Map<string, Member>();
  private byPlugin: Map<string, Member[]> | undefined;
  /** Each worker's latest `hello`, while it is being fetched. */
  private readonly pendingHellos = new Map<string, Notice>();
  /** For each plugin, the offer of the worker that left last. */
  private readonly lastOffers = new Map<string, Offer>();
  private hasCalledRoll = false;
  private isPinging = false;

  constructor(private readonly bus: Bus) {
    super();
    this.setMaxListeners(0);
    bus.reader.listen(bus.subjects.presence, (message) => this.onNotice(message));
    bus.on("tick", () => this.tick());
    bus.on("reconnect", () => {
      for (const member of this.members.values()) member.silence = -GRACE;
      this.callRoll();
    });
  }

  /** The workers that serve a plugin, including those that are draining, as they may hold calls. */
  replicas(name: string): Member[] {
    if (!this.byPlugin) {
      this.byPlugin = new Map();
      for (const member of this.members.values()) {
        for (const offer of member.plugins) {
          if (!this.byPlugin.get(offer.name)?.push(member)) this.byPlugin.set(offer.name, [member]);
        }
      }
    }
    return this.byPlugin.get(name) ?? [];
  }

  /** Workers that have left by going silent, but may yet wake and answer the calls that they have. */
  stalled(): Member[] {
    return [...this.unresponsive.values()].filter(({ silence }) => silence < MAX_STALL);
  }

  /** A plugin's offer, from its newest replica. */
  offer(name: string): Offer | undefined {
    return this.replicas(name)
      .at(-1)
      ?.plugins.find((offer) => offer.name === name);
  }

  /** Whether any replica's offer passes a test. With no replica left, the last one's offer still counts. */
  someOffer(name: string, test: (offer: Offer) => boolean): boolean {
    const replicas = this.replicas(name);
    const last = replicas.length === 0 && this.lastOffers.get(name);
    if (last) return test(last);
    return replicas.some(({ plugins }) => plugins.some((offer) => offer.name === name && test(offer)));
  }

  /** The replicas that can be sent a call directly. Those whose plugin has failed are the last resort. */
  available(name: string): Member[] {
    const all = this.replicas(name).filter(({ draining, checks }) => checks && !draining);
    const healthy = all.filter((member) => !hasFailed(member, name));
    return healthy.length ? healthy : all;
  }

  /** Whether the queue group may give a call to a worker that cannot answer it. */
  hasUnusableReplica(name: string): boolean {
    if (this.replicas(name).some((member) => hasFailed(member, name)) && this.available(name).length) return true;
    return this.unresponsive.size > 0 && [...this.unresponsive.values()].some((member) => serves(member, name));
  }

  /** Asks every worker to announce itself, and waits until `isEnough` holds or the time is up. */
  async rollCall(isEnough: () => boolean, ms: number): Promise<void> {
    this.callRoll();
    await this.bus.roundTrip();
    if (isEnough()) return;
    await new Promise<void>((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.off("change", endIfEnough);
        resolve();
      };
      const endIfEnough = () => isEnough() && end();
      // The immediate lets answers that came during a stall be read first.
      const timer = setTimeout(() => setImmediate(end), ms);
      this.on("change", endIfEnough);
    });
  }

  private callRoll(): void {
    this.hasCalledRoll = true;
    this.bus.publishNow(this.bus.subjects.roll, JSON.stringify(notice(this.bus.id, "roll", null)));
  }

  private onNotice(message: Inbound): boolean {
    if (message.kind !== "notify" || !message.sender) return false;
    const { sender } = message;
    const member = this.members.get(sender);
    if (message.topic === "hello") {
      this.pendingHellos.set(sender, message);
      this.bus.reader.withBody(
        message,
        (whole) => this.pendingHellos.get(sender) === message && this.onHello(sender, whole),
      );
    } else if (message.topic === "bye" && !message.body) {
      this.pendingHellos.delete(sender);
      if (member) this.remove(member, message.payload.clean);
    } else if (message.topic === "pulse") {
      this.emit(`pulse ${sender}`);
      if (member) member.silence = Math.min(member.silence, 0);
      else if (!this.hasCalledRoll) this.callRoll();
    } else return false;
    return true;
  }

  private onHello(id: string, hello: Notice<"hello">): void {
    const before = this.members.get(id) ?? this.unresponsive.get(id);
    this.pendingHellos.delete(id);
    this.unresponsive.delete(id);
    this.members.set(id, { ...hello.payload, id, silence: Math.min(before?.silence ?? 0, 0) });
    this.byPlugin = undefined;
    if (before && before.reconnects !== hello.payload.reconnects) this.emit("rejoined");
    this.emit("change");
  }

  private remove(member: Member, clean: boolean): void {
    this.members.delete(member.id);
    for (const offer of member.plugins) this.lastOffers.set(offer.name, offer);
    this.byPlugin = undefined;
    this.emit("left", member, clean);
    this.emit("change");
  }

  private tick(): void {
    this.hasCalledRoll = false;
    if (!this.bus.isUp || this.isPinging) return;
    // Silence counts only while the server answers: if that is frozen or out of reach, nobody can be heard.
    if ([...this.members.values()].some(({ silence }) => silence > 0)) {
      this.isPinging = true;
      void this.bus.roundTrip().then(() => {
        this.isPinging = false;
      });
    }
    for (const member of this.members.values()) {
      if (++member.silence < MAX_SILENCE) continue;
      this.bus.log.warn({ worker: member.id, host: member.host, pid: member.pid }, "a worker has stopped answering");
      if (member.checks) this.unresponsive.set(member.id, member);
      this.remove(member, false);
    }
    for (const [id, member] of this.unresponsive) {
      if (++member.silence === MAX_STALL) this.emit("left", member, false);
      if (member.silence > UNRESPONSIVE_LIFE) this.unresponsive.delete(id);
      else void this.bus.isGone(id).then((isGone) => isGone && this.onDisconnected(member));
    }
  }

  private onDisconnected(member: Member): void {
    if (this.unresponsive.delete(member.id) && member.silence < MAX_STALL) this.emit("left", member, false);
  }
}

function hasFailed({ failed }: Member, name: string): boolean {
  return failed?.includes(name) === true;
}

export function serves({ plugins }: Member, name: string): boolean {
  return plugins.some((offer) => offer.name === name);
}
