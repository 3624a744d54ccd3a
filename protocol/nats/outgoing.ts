import type { Call } from "../call/call.js";
import { writeChunk } from "../call/chunks.js";
import { now } from "../call/clock.js";
import { noteRequest } from "../call/requests.js";
import { ConclaveError } from "../errors.js";
import { copyJson, type Json, type JsonObject } from "../json.js";
import type { Response } from "../wire/message.js";
import type { Packed } from "./bodies.js";
import type { Bus } from "./bus.js";
import type { TransportHost } from "./host.js";
import type { Notice } from "./notices.js";
import { keyOf, type RequestKey } from "./request-ids.js";

export type Answer = Response | Notice<"called" | "chunk" | "progress" | "usage" | "waiting">;
type Acknowledged = Notice<"chunk" | "progress">;

const needsAck = (answer: Answer): answer is Acknowledged =>
  answer.kind === "notify" && (answer.topic === "chunk" || answer.topic === "progress");

/** One attempt to have a call answered elsewhere. It passes on what comes back, once each and in order. */
export class Outgoing {
  readonly key: RequestKey;
  /** The request, while it is on its way or with a worker. */
  packed: Packed | undefined;
  /** The latest check, the count of broken connections and the time, when the request was sent. */
  round = 0;
  disconnects = 0;
  sentAt = 0;
  /** The worker that is known to have the call. */
  holder: string | undefined;
  /** Describes the death of a worker that might have had the call. */
  possibleLoss: string | undefined;
  /** Answers that have arrived, and those that the call is done with. */
  received = 0;
  taken = 0;
  hasStreamed = false;
  /** Whether the last answer has arrived, after which nothing that happens to the worker matters any more. */
  isAnswered = false;
  /** Whether every config that was known when the request was sent called the plugin idempotent. */
  isIdempotent = false;
  /** When the worker's timeout began or, while the call waits there, when the worker last answered a check. */
  timedFrom = now();
  /** Present while the call waits on its worker, which the plugin's timeout does not count. */
  private wait: { restartClock: (() => void) | undefined } | undefined;
  private hasBodies = false;
  private taking: Promise<void> | undefined;

  constructor(
    readonly id: string,
    readonly call: Call,
    readonly payload: Json,
    /** Earlier attempts that were lost. */
    readonly losses: number,
    /** The worker to send the request to, in place of the queue group. */
    public target: string | undefined,
  ) {
    this.key = keyOf(id);
  }

  get isAwaited(): boolean {
    return this.packed !== undefined && !this.isAnswered;
  }

  get isWaiting(): boolean {
    return this.wait !== undefined;
  }

  /** Stops or restarts the plugin's timeout in this process, as the worker has done in its own. */
  setWaiting(isWaiting: boolean): void {
    if (isWaiting === this.isWaiting) return;
    this.wait?.restartClock?.();
    this.wait = isWaiting ? { restartClock: this.call.stopClock() } : undefined;
    this.timedFrom = now();
  }

  /** The address of a notice about this attempt. */
  get about(): { to: string; replyTo: string } {
    return { to: this.call.to, replyTo: this.id };
  }

  /** Whether this is the next answer. After a gap, the rest are asked for again. */
  isNext(seq: number | undefined): boolean {
    if (this.isAnswered || (seq ?? this.received) !== this.received) return false;
    this.received++;
    return true;
  }

  take(answer: Answer, bus: Bus, host: TransportHost): void {
    const isChunk = answer.kind === "notify" && answer.topic === "chunk";
    this.holder ??= answer.sender;
    this.hasStreamed ||= isChunk;
    this.hasBodies ||= answer.body !== undefined;
    this.isAnswered = answer.kind === "response" && !this.hasBodies;
    if (!this.taking && !needsAck(answer) && !answer.body) return void this.apply(answer, bus, host);

    const step = async () => {
      const whole = await bus.reader.fetchBody(answer, () => !this.call.settled && this.packed !== undefined);
      if (!needsAck(whole)) return this.apply(whole, bus, host);
      await (whole.topic === "chunk"
        ? writeChunk(this.call, whole.payload)
        : host.noteReport(this.call, whole.payload));
      this.taken++;
      if (answer.sender) bus.notify(bus.subjects.inbox(answer.sender), "ack", this.taken, this.about);
    };
    // An attempt that has been given up must not fail the call, which may have moved on.
    const fail = (error: unknown) => void (this.packed && this.call.abort(ConclaveError.from(error)));
    this.taking = (this.taking ?? Promise.resolve()).then(step).catch(fail);
  }

  private apply(answer: Exclude<Answer, Acknowledged>, bus: Bus, host: TransportHost): void {
    const { call } = this;
    this.taken++;
    if (answer.kind === "notify") {
      if (answer.topic === "usage") call.spend(answer.payload);
      else if (answer.topic === "called") noteRequest(call.run, answer.payload);
      else if (this.packed) this.setWaiting(answer.payload);
      return;
    }
    this.isAnswered = true;
    const { error, details, state, usage, payload } = answer;
    if (answer.progress) host.noteProgress(call, answer.progress, error !== undefined);
    // A worker knows nothing of what an attempt that was lost has done.
    call.setAway(this.losses > 0);
    if (answer.hasEffects) call.noteEffectBelow();
    try {
      // The worker may be a bare client, or may have other limits.
      const limit = bus.payloadLimit();
      if (details) call.setDetails(copyJson(details, "INVALID_OUTPUT", limit) as JsonObject);
      if (state) call.keep(copyJson(state, "INVALID_OUTPUT", limit) as typeof state);
      if (usage) call.spend(usage);
      if (error) call.reject(new ConclaveError(error.code, error.message, error));
      else call.resolve(copyJson(payload, "INVALID_OUTPUT", limit));
    } catch (fault) {
      call.reject(fault);
    }
  }
}
