import { now } from "../call/clock.js";
import { ConclaveError } from "../errors.js";
import type { Bus } from "./bus.js";
import type { TransportHost } from "./host.js";
import { type PayloadOf, TICK } from "./notices.js";
import type { Outgoing } from "./outgoing.js";
import type { RequestKey } from "./request-ids.js";
import { type Member, type Roster, serves } from "./roster.js";

/** Calls after which a check is made before its tick, so that the replicas can soon let go of their answers. */
const EARLY_CHECK = 1024;
/** The timeout of a plugin whose worker has not announced one. */
const DEFAULT_TIMEOUT = 60_000;

export interface Surroundings {
  bus: Bus;
  roster: Roster;
  host: TransportHost;
  /** How often a connection has broken or ended, this process's or a worker's. */
  disconnects: number;
}

/** The open attempts to call one plugin, and the two ways to deal with a missing one. */
export interface Attempts {
  open: Map<RequestKey, Outgoing>;
  /** Sends again an attempt that never reached a worker. */
  resend(attempt: Outgoing): void;
  /** Whether `lose` would send it to another replica, and not fail its call. */
  mayRepeat(attempt: Outgoing): boolean;
  /** Gives up an attempt that may have run. */
  lose(attempt: Outgoing, reason: string): void;
}

/**
 * Finds the calls to one plugin that were lost. Nothing acknowledges a request. Instead, each tick, all replicas are
 * asked which of the open calls they have. That finds the holder of a slow call, and any message that went missing.
 */
export class LossDetector {
  private round = 0;
  /** The last check that each replica has answered. */
  private readonly answered = new Map<string, number>();
  /** Replicas keep their answers until a check leaves them out, so one more check is due after the last call. */
  private isCheckDue = false;
  private sentSinceCheck = 0;

  constructor(
    private readonly name: string,
    private readonly attempts: Attempts,
    private readonly shared: Surroundings,
  ) {}

  /** Notes that an attempt is being sent. */
  track(attempt: Outgoing): void {
    attempt.round = this.round;
    attempt.disconnects = this.shared.disconnects;
    attempt.sentAt = now();
    this.isCheckDue = true;
    this.sentSinceCheck++;
  }

  checkIfBusy(): void {
    if (this.sentSinceCheck > EARLY_CHECK + 2 * this.attempts.open.size) this.check();
  }

  check(): void {
    if (!this.isCheckDue) return;
    const { bus, roster, host } = this.shared;
    const { timeout: offered = DEFAULT_TIMEOUT } = roster.offer(this.name) ?? {};
    const timeout = Math.min(offered ?? Infinity, host.entry(this.name)?.timeout ?? Infinity);
    const overdue = now() - timeout - 2 * TICK;
    const calls: Record<string, number> = Object.create(null);
    for (const { id, call, packed, taken, isWaiting, timedFrom } of this.attempts.open.values()) {
      // A worker whose loop is blocked can neither apply the plugin's timeout nor end a wait.
      if ((isWaiting || call.clock.deadline === Infinity) && timedFrom < overdue) {
        call.abort(new ConclaveError("TIMEOUT", `"${this.name}" did not answer within ${timeout} ms`));
      } else if (packed) calls[id] = taken;
    }
    this.isCheckDue = this.attempts.open.size > 0;
    this.sentSinceCheck = 0;
    // A long-lived Map keeps all that has passed through it alive until the next full collection.
    this.attempts.open = new Map(this.attempts.open);
    bus.notify(bus.subjects.each(this.name), "check", { round: ++this.round, calls }, { to: this.name });
  }

  onStatus(node: string, { round, calls }: PayloadOf<"status">): void {
    const { bus } = this.shared;
    this.answered.set(node, round);
    for (const attempt of this.attempts.open.values()) {
      if (!attempt.isAwaited || attempt.round >= round) continue;
      const sent = calls[attempt.id];
      if (sent !== undefined) {
        attempt.holder = node;
        if (attempt.isWaiting) attempt.timedFrom = now();
        if (sent > attempt.received) bus.notify(bus.subjects.inbox(node), "resend", attempt.received, attempt.about);
      } else if (attempt.holder === node) this.attempts.lose(attempt, `its worker ${node} gave it up`);
    }
    this.findUnclaimed();
  }

  /** A call that cannot be repeated waits for a stalled worker, as only that worker can still answer it safely. */
  onLeft({ id, host, pid, plugins }: Member, clean: boolean): void {
    const forbidsRepeats = plugins.some(({ name, idempotent }) => name === this.name && idempotent === false);
    const death = `its worker ${id}${host ? ` (${host}, pid ${pid})` : ""} died`;
    const isStalled = this.shared.roster.stalled().some((member) => member.id === id);
    if (!isStalled) this.answered.delete(id);
    for (const attempt of this.attempts.open.values()) {
      if (!attempt.isAwaited) continue;
      if (forbidsRepeats && (attempt.holder ?? id) === id) attempt.isIdempotent = false;
      if (isStalled && !this.attempts.mayRepeat(attempt)) continue;
      if (attempt.holder === id) this.attempts.lose(attempt, death);
      else if (!clean && (attempt.target ?? id) === id) attempt.possibleLoss = death;
    }
    this.findUnclaimed();
  }

  /** Deals with the calls that every living replica has said it does not have. */
  private findUnclaimed(): void {
    const replicas = this.shared.roster.replicas(this.name);
    const stalled = this.shared.roster.stalled().filter((member) => serves(member, this.name));
    const mayBeWithStalled = ({ target, round }: Outgoing) =>
      stalled.some(({ id }) => (target ?? id) === id && (this.answered.get(id) ?? 0) <= round);
    const agreed = Math.min(...replicas.map(({ id }) => this.answered.get(id) ?? 0));
    for (const attempt of this.attempts.open.values()) {
      if (!attempt.isAwaited || attempt.holder || attempt.round >= agreed) continue;
      if (mayBeWithStalled(attempt) && !this.attempts.mayRepeat(attempt)) continue;
      if (attempt.possibleLoss) this.attempts.lose(attempt, attempt.possibleLoss);
      // A worker that has not announced itself may have it, or one that has yet to answer its first check.
      else if (replicas.length === 0 || now() < attempt.sentAt + 2 * TICK) continue;
      // Between servers, a call may cross with a replica's leaving the queue group.
      else if (attempt.disconnects !== this.shared.disconnects || replicas.some(({ draining }) => draining))
        this.attempts.resend(attempt);
      else this.attempts.lose(attempt, "no worker that is alive has it");
    }
  }
}
