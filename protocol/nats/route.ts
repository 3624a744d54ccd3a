import { randomUUID } from "node:crypto";
import { type Call, now } from "../call.js";
import { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Packed } from "./bodies.js";
import { requestOf } from "./envelope.js";
import type { Host } from "./host.js";
import { type Link, MAX_BATCH } from "./link.js";
import { type PayloadOf, TICK } from "./notices.js";
import { Outgoing } from "./outgoing.js";
import type { Member, Roster } from "./roster.js";

/** A call that takes down one replica after another must not get them all. */
const MAX_LOSSES = 2;
/** A burst is cut into at least this many messages for each replica, as the server shares out messages, not calls. */
const SPREAD = 8;
/** Calls after which a check is made before its tick, so that the replicas can soon let go of their answers. */
const EARLY_CHECK = 256;
/** For a worker that has not said what its own is. */
const DEFAULT_TIMEOUT = 60_000;

/** What the routes of one process share. */
export interface Routing {
  link: Link;
  roster: Roster;
  host: Host;
  /** How often a connection has broken or ended, ours or a worker's, and when one last came back. */
  breaks: number;
  brokenAt: number;
  /** The routes that have something to send. */
  due: Set<Route>;
}

/**
 * The calls of this process to one remote plugin. Nothing acknowledges a request. Instead, each tick, all replicas are
 * asked which of the open calls they have; that finds the holder of a slow call, and any message that was lost.
 */
export class Route {
  private open = new Map<string, Outgoing>();
  private unsent: Outgoing[] = [];
  private lastId = 0;
  private round = 0;
  /** The last check that each replica has answered. */
  private readonly answered = new Map<string, number>();
  /** Replicas keep their answers until a check leaves them out, so one more is due after the last call. */
  private isCheckDue = false;
  private sentSinceCheck = 0;
  private readonly subject: string;
  private readonly everyReplica: string;

  constructor(
    private readonly name: string,
    /** Begins the ids of its requests, so that an answer finds its route. */
    private readonly prefix: string,
    private readonly shared: Routing,
  ) {
    this.subject = shared.link.subjects.call(name);
    this.everyReplica = shared.link.subjects.each(name);
  }

  send(call: Call, payload: Json, losses = 0, target?: string): void {
    const { shared } = this;
    const attempt = new Outgoing(this.prefix + ++this.lastId, call, payload, losses, target);
    this.open.set(attempt.id, attempt);
    this.unsent.push(attempt);
    shared.due.add(this);
    shared.link.flushSoon();
    call.onSettle(({ error }) => {
      if (error && attempt.isAwaited) shared.link.tell(this.everyReplica, "cancel", error.toJSON(), attempt.about);
      this.forget(attempt);
    });
  }

  find(id: string): Outgoing | undefined {
    return this.open.get(id);
  }

  /** Sends a call anew, under another id. */
  again(attempt: Outgoing, losses = attempt.losses, target?: string): void {
    if (this.forget(attempt)) this.send(attempt.call, attempt.payload, losses, target);
  }

  flush(): void {
    const { link, roster } = this.shared;
    const { unsent } = this;
    const replicas = roster.replicas(this.name);
    const isTainted = roster.isTainted(this.name);
    const queued: Outgoing[] = [];
    this.unsent = [];
    for (const attempt of unsent) {
      if (isTainted) attempt.target ??= anyOf(roster.willing(this.name));
      if (isTainted && !attempt.target) attempt.call.reject(this.unserved());
      if (attempt.call.settled || !this.pack(attempt)) continue;
      if (attempt.target) this.publish(link.subjects.inbox(attempt.target), [attempt], 1);
      else queued.push(attempt);
    }
    const takesArrays = replicas.length > 0 && replicas.every(({ checks }) => checks);
    const share = replicas.length > 1 ? Math.floor(queued.length / (SPREAD * replicas.length)) : MAX_BATCH;
    this.publish(this.subject, queued, takesArrays ? Math.min(share, MAX_BATCH) : 1);
    if (this.sentSinceCheck > EARLY_CHECK + 2 * this.open.size) this.check();
  }

  /** The server had nobody to give it to. */
  unheard(attempt: Outgoing): void {
    const { roster, brokenAt } = this.shared;
    // A replica that is known may be on its way back, from this server's restart or from another's.
    const patience = Math.max(attempt.call.startedAt + TICK / 2, brokenAt + 6 * TICK);
    const isExpected = attempt.target || (now() < patience && roster.willing(this.name).length > 0);
    this.withdraw(attempt);
    if (isExpected) setTimeout(() => this.again(attempt), TICK / 5);
    else attempt.call.reject(this.unserved());
  }

  check(): void {
    if (!this.isCheckDue) return;
    const { link, roster, host } = this.shared;
    const { timeout: offered = DEFAULT_TIMEOUT } = roster.offer(this.name) ?? {};
    const timeout = Math.min(offered ?? Infinity, host.entry(this.name)?.timeout ?? Infinity);
    const overdue = now() - timeout - 2 * TICK;
    const calls: Record<string, number> = {};
    for (const { id, call, packed, taken, isWaiting, timedFrom } of this.open.values()) {
      // A worker whose loop is blocked can neither apply the plugin's timeout nor end a wait.
      if ((isWaiting || call.deadline === Infinity) && timedFrom < overdue) {
        call.abort(new ConclaveError("TIMEOUT", `"${this.name}" did not answer within ${timeout} ms`));
      } else if (packed) calls[id] = taken;
    }
    this.isCheckDue = this.open.size > 0;
    this.sentSinceCheck = 0;
    // A long-lived Map keeps all that has passed through it alive until the next full collection.
    this.open = new Map(this.open);
    link.tell(this.everyReplica, "check", { round: ++this.round, calls }, { to: this.name });
  }

  status(node: string, { round, calls }: PayloadOf<"status">): void {
    const { link } = this.shared;
    this.answered.set(node, round);
    for (const attempt of this.open.values()) {
      if (!attempt.isAwaited || attempt.round >= round) continue;
      const sent = calls[attempt.id];
      if (sent !== undefined) {
        attempt.holder = node;
        if (attempt.isWaiting) attempt.timedFrom = now();
        if (sent > attempt.received) link.tell(link.subjects.inbox(node), "resend", attempt.received, attempt.about);
      } else if (attempt.holder === node) this.lose(attempt, `its worker ${node} gave it up`);
    }
    this.review();
  }

  left({ id, host, pid, plugins }: Member, clean: boolean): void {
    const forbidsRepeats = plugins.some(({ name, idempotent }) => name === this.name && idempotent === false);
    const death = `its worker ${id}${host ? ` (${host}, pid ${pid})` : ""} died`;
    this.answered.delete(id);
    for (const attempt of this.open.values()) {
      if (!attempt.isAwaited) continue;
      if (forbidsRepeats && (attempt.holder ?? id) === id) attempt.isIdempotent = false;
      if (attempt.holder === id) this.lose(attempt, death);
      else if (!clean && (attempt.target ?? id) === id) attempt.suspect = death;
    }
    this.review();
  }

  /** Ends every call, as the server has been away for too long. */
  abandon(reason: string): void {
    this.unsent = [];
    for (const { call, packed, isAnswered } of this.open.values()) {
      const retryable = packed && !this.isIdempotent ? false : undefined;
      const error = new ConclaveError("UNAVAILABLE", `cannot reach ${this.title}: ${reason}`, { retryable });
      if (!isAnswered) call.reject(error);
    }
  }

  unserved(): ConclaveError {
    const start = `conclave worker --group ${this.shared.host.entry(this.name)?.group}`;
    return new ConclaveError("UNAVAILABLE", `no worker serves ${this.title}; start one: ${start}`);
  }

  /** By this process's config and by every replica's. An offer that does not say leaves it to this process's. */
  get isIdempotent(): boolean {
    const { host, roster } = this.shared;
    if (!host.entry(this.name)?.idempotent) return false;
    return !roster.someOffer(this.name, ({ idempotent }) => idempotent === false);
  }

  private get title(): string {
    return `"${this.name}" of the group "${this.shared.host.entry(this.name)?.group}"`;
  }

  /** Deals with the calls that every living replica has said it does not have. */
  private review(): void {
    const replicas = this.shared.roster.replicas(this.name);
    const agreed = Math.min(...replicas.map(({ id }) => this.answered.get(id) ?? 0));
    for (const attempt of this.open.values()) {
      if (!attempt.isAwaited || attempt.holder || attempt.round >= agreed) continue;
      if (attempt.suspect) this.lose(attempt, attempt.suspect);
      // A worker that has not announced itself may have it, or one that has yet to answer its first check.
      else if (replicas.length === 0 || now() < attempt.sentAt + 2 * TICK) continue;
      // Between servers, a call may cross with a replica's leaving the queue group.
      else if (attempt.breaks !== this.shared.breaks || replicas.some(({ draining }) => draining)) this.again(attempt);
      else this.lose(attempt, "no worker that is alive has it");
    }
  }

  /** The call may or may not have run. */
  private lose(attempt: Outgoing, reason: string): void {
    const { call, losses, hasStreamed } = attempt;
    const isIdempotent = attempt.isIdempotent && this.isIdempotent;
    // For one that is only stalled.
    const cancellation = { code: "CANCELLED", message: "its sender took it for lost" } as const;
    this.shared.link.tell(this.everyReplica, "cancel", cancellation, attempt.about);
    if (isIdempotent && !hasStreamed && losses < MAX_LOSSES) return void this.again(attempt, losses + 1);
    const why = !isIdempotent
      ? "it is not idempotent"
      : hasStreamed
        ? "it had begun to stream"
        : "it has been repeated twice already";
    const message = `a call to ${this.title} was lost: ${reason}. It may have run, and is not repeated, as ${why}`;
    this.forget(attempt);
    call.reject(new ConclaveError("PLUGIN_CRASHED", message));
  }

  private pack(attempt: Outgoing): boolean {
    const { link, host, breaks } = this.shared;
    const { call, payload, id } = attempt;
    try {
      const mode = host.journalMode(call.run);
      const journal = mode === "new" && attempt.losses ? "resume" : mode;
      attempt.isIdempotent = this.isIdempotent;
      if (attempt.isIdempotent) call.key ??= randomUUID();
      attempt.packed = link.bodies.pack(requestOf(call, payload, id, link.id, { journal, repeat: attempt.losses > 0 }));
    } catch (error) {
      call.reject(ConclaveError.from(error, "INVALID_INPUT"));
      return false;
    }
    attempt.round = this.round;
    attempt.breaks = breaks;
    attempt.sentAt = now();
    this.isCheckDue = true;
    this.sentSinceCheck++;
    return true;
  }

  private withdraw(attempt: Outgoing): void {
    if (attempt.packed) this.shared.link.bodies.release(attempt.packed);
    attempt.packed = undefined;
    attempt.setWaiting(false);
  }

  private publish(subject: string, attempts: Outgoing[], most: number): void {
    const { link } = this.shared;
    const texts = attempts.map(({ packed }) => (packed as Packed).text);
    for (const [text, from, to] of link.batches(texts, most)) {
      const ids = attempts.slice(from, to).map(({ id }) => id);
      link.publish(subject, text, link.subjects.inbox(link.id, ids.join("_")));
    }
  }

  private forget(attempt: Outgoing): boolean {
    this.withdraw(attempt);
    return this.open.delete(attempt.id);
  }
}

function anyOf(replicas: Member[]): string | undefined {
  return replicas[Math.floor(Math.random() * replicas.length)]?.id;
}
