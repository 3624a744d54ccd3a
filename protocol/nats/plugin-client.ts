import type { Call } from "../call/call.js";
import { now } from "../call/clock.js";
import { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Packed } from "./bodies.js";
import { requestOf } from "./envelope.js";
import { type Attempts, LossDetector, type Surroundings } from "./loss-detector.js";
import { TICK } from "./notices.js";
import { MAX_BATCH } from "./outbox.js";
import { Outgoing } from "./outgoing.js";
import { keyOf, type RequestKey, requestIds } from "./request-ids.js";
import type { Member } from "./roster.js";
import { packRequest } from "./steps.js";

/** A call that takes down one replica after another must not get them all. */
const MAX_LOSSES = 2;
/** A burst is cut into at least this many messages for each replica, as the server shares out messages, not calls. */
const SPREAD = 8;

/** What the clients of one process share. */
export interface ClientState extends Surroundings {
  /** When a connection last came back, this process's or a worker's. */
  reconnectedAt: number;
  /** The clients that have something to send. */
  due: Set<PluginClient>;
}

/** Sends this process's calls to one remote plugin, and decides what becomes of a call that is lost. */
export class PluginClient implements Attempts {
  readonly losses: LossDetector;
  open = new Map<RequestKey, Outgoing>();
  private unsent: Outgoing[] = [];
  private readonly nextId: () => string;
  private readonly subject: string;
  private readonly everyReplica: string;

  constructor(
    private readonly name: string,
    /** It is part of the id of each request, by which an answer finds this client. */
    index: number,
    private readonly shared: ClientState,
  ) {
    this.nextId = requestIds(index);
    this.losses = new LossDetector(name, this, shared);
    this.subject = shared.bus.subjects.call(name);
    this.everyReplica = shared.bus.subjects.each(name);
  }

  send(call: Call, payload: Json, losses = 0, target?: string): void {
    const { shared } = this;
    const attempt = new Outgoing(this.nextId(), call, payload, losses, target);
    this.open.set(attempt.key, attempt);
    this.unsent.push(attempt);
    shared.due.add(this);
    shared.bus.outbox.flushSoon();
    call.onSettle(({ error }) => {
      if (error && attempt.isAwaited) shared.bus.notify(this.everyReplica, "cancel", error.toJSON(), attempt.about);
      this.forget(attempt);
    });
  }

  find(id: string): Outgoing | undefined {
    return this.open.get(keyOf(id));
  }

  /** Sends a call anew, under another id. */
  resend(attempt: Outgoing, losses = attempt.losses, target?: string): void {
    if (this.forget(attempt)) this.send(attempt.call, attempt.payload, losses, target);
  }

  flush(): void {
    const { bus, roster } = this.shared;
    const { unsent } = this;
    const replicas = roster.replicas(this.name);
    const hasUnusableReplica = roster.hasUnusableReplica(this.name);
    const queued: Outgoing[] = [];
    this.unsent = [];
    for (const attempt of unsent) {
      if (hasUnusableReplica) attempt.target ??= anyOf(roster.available(this.name));
      if (hasUnusableReplica && !attempt.target) attempt.call.reject(this.noWorkerError());
      if (attempt.call.settled || !this.pack(attempt)) continue;
      if (attempt.target) this.publish(bus.subjects.inbox(attempt.target), [attempt], 1);
      else queued.push(attempt);
    }
    const takesArrays = replicas.length > 0 && replicas.every(({ checks }) => checks);
    const share = replicas.length > 1 ? Math.floor(queued.length / (SPREAD * replicas.length)) : MAX_BATCH;
    this.publish(this.subject, queued, takesArrays ? Math.min(share, MAX_BATCH) : 1);
    this.losses.checkIfBusy();
  }

  /** Handles the server's word that nobody was subscribed to take a request. */
  onNoResponders(attempt: Outgoing): void {
    const { roster, reconnectedAt } = this.shared;
    // A replica that is known may be on its way back, from this server's restart or from another's.
    const giveUpAt = Math.max(attempt.call.clock.startedAt + TICK / 2, reconnectedAt + 6 * TICK);
    const isExpected = attempt.target || (now() < giveUpAt && roster.available(this.name).length > 0);
    this.withdraw(attempt);
    attempt.call.setAway(attempt.losses > 0);
    if (isExpected) setTimeout(() => this.resend(attempt), TICK / 5);
    else attempt.call.reject(this.noWorkerError());
  }

  /** Fails the calls that the server has dropped for want of a permission. */
  onDenied(subject: string, error: ConclaveError): void {
    if (subject !== this.subject) return;
    for (const { call, isAwaited, holder } of this.open.values()) if (isAwaited && !holder) call.reject(error);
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

  noWorkerError(): ConclaveError {
    const start = `conclave worker --group ${this.shared.host.entry(this.name)?.group}`;
    return new ConclaveError("UNAVAILABLE", `no worker serves ${this.title}; start one: ${start}`);
  }

  /** Whether this process's config says so, and no replica's offer says otherwise. */
  get isIdempotent(): boolean {
    const { host, roster } = this.shared;
    if (!host.entry(this.name)?.idempotent) return false;
    return !roster.someOffer(this.name, ({ idempotent }) => idempotent === false);
  }

  private get title(): string {
    return `"${this.name}" of the group "${this.shared.host.entry(this.name)?.group}"`;
  }

  mayRepeat({ isIdempotent, hasStreamed, losses }: Outgoing): boolean {
    return isIdempotent && this.isIdempotent && !hasStreamed && losses < MAX_LOSSES;
  }

  /** Repeats a call that may or may not have run, if that is safe, and fails it otherwise. */
  lose(attempt: Outgoing, reason: string): void {
    const { call, losses, hasStreamed } = attempt;
    const isIdempotent = attempt.isIdempotent && this.isIdempotent;
    // The worker may be only stalled, and must not start the call when it wakes.
    const cancellation = { code: "CANCELLED", message: "its sender took it for lost" } as const;
    this.shared.bus.notify(this.everyReplica, "cancel", cancellation, attempt.about);
    if (this.mayRepeat(attempt)) return void this.resend(attempt, losses + 1);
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
    const { bus, host } = this.shared;
    const { call, payload, id } = attempt;
    try {
      attempt.isIdempotent = this.isIdempotent;
      call.name();
      const request = requestOf(
        call,
        payload,
        id,
        bus.id,
        attempt.losses > 0,
        host.handover(call),
        attempt.isIdempotent,
      );
      attempt.packed = packRequest(bus, request);
    } catch (error) {
      call.reject(ConclaveError.from(error, "INVALID_INPUT"));
      return false;
    }
    call.setAway(true);
    this.losses.track(attempt);
    return true;
  }

  private withdraw(attempt: Outgoing): void {
    if (attempt.packed) this.shared.bus.bodies.release(attempt.packed);
    attempt.packed = undefined;
    attempt.setWaiting(false);
  }

  private publish(subject: string, attempts: Outgoing[], most: number): void {
    const { bus } = this.shared;
    const texts = attempts.map(({ packed }) => (packed as Packed).text);
    for (const [text, from, to] of bus.outbox.batches(texts, most)) {
      const ids = attempts.slice(from, to).map(({ id }) => id);
      bus.publish(subject, text, bus.subjects.inbox(bus.id, ids.join("_")));
    }
  }

  private forget(attempt: Outgoing): boolean {
    this.withdraw(attempt);
    return this.open.delete(attempt.key);
  }
}

function anyOf(replicas: Member[]): string | undefined {
  return replicas[Math.floor(Math.random() * replicas.length)]?.id;
}
