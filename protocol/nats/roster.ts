import { EventEmitter } from "node:events";
import type { Inbound } from "./decode.js";
import type { Link } from "./link.js";
import { type Announcement, type Notice, notice, type Offer } from "./notices.js";

/** Ticks without a pulse after which a worker counts as dead: two and a half to three seconds. */
const MAX_SILENCE = 6;
/** Ticks more after a reconnection, as the others may be back later. */
const GRACE = 4;
/** Ten minutes, by when the server's own pings have found a dead connection. */
const GHOST_LIFE = 1200;

export interface Member extends Announcement {
  id: string;
  silence: number;
}

interface RosterEvents {
  change: [];
  /** With `clean`, it has answered every call that reached it. */
  left: [member: Member, clean: boolean];
  /** It lost its connection for a while, and with it perhaps some messages. */
  rejoined: [];
  /** Also of a worker that is no member yet. */
  [pulse: `pulse ${string}`]: [];
}

/** The workers of a namespace, as they have announced themselves. */
export class Roster extends EventEmitter<RosterEvents> {
  readonly members = new Map<string, Member>();
  /** Silent, but perhaps still connected as far as the server knows, which would go on giving them calls. */
  private readonly ghosts = new Map<string, Member>();
  private byPlugin: Map<string, Member[]> | undefined;
  /** The latest of each worker, while it is being fetched. */
  private readonly greetings = new Map<string, Notice>();
  /** For each plugin, the offer of the worker that left last. */
  private readonly lastOffers = new Map<string, Offer>();
  private hasCalledRoll = false;
  private isPinging = false;

  constructor(private readonly link: Link) {
    super();
    this.setMaxListeners(0);
    link.listen(link.subjects.presence, (message) => this.hear(message));
    link.on("tick", () => this.tick());
    link.on("reconnect", () => {
      for (const member of this.members.values()) member.silence = -GRACE;
      this.callRoll();
    });
  }

  /** Those that are draining too, as they may hold calls. */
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

  /** As the newest replica has it. */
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

  /** Those that can be sent a call directly. One whose plugin has failed is the last resort, as it can only say why. */
  willing(name: string): Member[] {
    const all = this.replicas(name).filter(({ draining, checks }) => checks && !draining);
    const sound = all.filter((member) => !hasFailed(member, name));
    return sound.length ? sound : all;
  }

  /** Whether the queue group may give a call to a worker that cannot answer it. */
  isTainted(name: string): boolean {
    if (this.replicas(name).some((member) => hasFailed(member, name)) && this.willing(name).length) return true;
    return this.ghosts.size > 0 && [...this.ghosts.values()].some((ghost) => serves(ghost, name));
  }

  /** Asks every worker to announce itself, and waits until there are `enough` or the time is up. */
  async gather(enough: () => boolean, ms: number): Promise<void> {
    this.callRoll();
    await this.link.settle();
    if (enough()) return;
    await new Promise<void>((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.off("change", look);
        resolve();
      };
      const look = () => enough() && end();
      // Through an immediate, so that answers that came during a stall are read first.
      const timer = setTimeout(() => setImmediate(end), ms);
      this.on("change", look);
    });
  }

  private callRoll(): void {
    this.hasCalledRoll = true;
    this.link.announce(this.link.subjects.roll, JSON.stringify(notice(this.link.id, "roll", null)));
  }

  private hear(message: Inbound): boolean {
    if (message.kind !== "notify" || !message.sender) return false;
    const { sender } = message;
    const member = this.members.get(sender);
    if (message.topic === "hello") {
      this.greetings.set(sender, message);
      this.link.open(message, (whole) => this.greetings.get(sender) === message && this.greet(sender, whole));
    } else if (message.topic === "bye" && !message.body) {
      this.greetings.delete(sender);
      if (member) this.remove(member, message.payload.clean);
    } else if (message.topic === "pulse") {
      this.emit(`pulse ${sender}`);
      if (member) member.silence = Math.min(member.silence, 0);
      else if (!this.hasCalledRoll) this.callRoll();
    } else return false;
    return true;
  }

  private greet(id: string, hello: Notice<"hello">): void {
    const before = this.members.get(id);
    this.greetings.delete(id);
    this.ghosts.delete(id);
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
    if (!this.link.isUp || this.isPinging) return;
    // Silence counts only while the server answers: if that is frozen or out of reach, nobody can be heard.
    if ([...this.members.values()].some(({ silence }) => silence > 0)) {
      this.isPinging = true;
      void this.link.settle().then(() => {
        this.isPinging = false;
      });
    }
    for (const member of this.members.values()) {
      if (++member.silence < MAX_SILENCE) continue;
      this.link.log.warn({ worker: member.id, host: member.host, pid: member.pid }, "a worker has stopped answering");
      if (member.checks) this.ghosts.set(member.id, member);
      this.remove(member, false);
    }
    for (const [id, ghost] of this.ghosts) {
      if (++ghost.silence > GHOST_LIFE) this.ghosts.delete(id);
      else void this.link.isGone(id).then((isGone) => isGone && this.ghosts.delete(id));
    }
  }
}

function hasFailed({ failed }: Member, name: string): boolean {
  return failed?.includes(name) === true;
}

export function serves({ plugins }: Member, name: string): boolean {
  return plugins.some((offer) => offer.name === name);
}
