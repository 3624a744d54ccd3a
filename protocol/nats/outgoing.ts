import type { Call } from "../call.js";
import { ConclaveError } from "../errors.js";
import { copyJson, type Json, type JsonObject } from "../json.js";
import type { Response } from "../message.js";
import type { Packed } from "./bodies.js";
import type { Link } from "./link.js";
import type { Notice } from "./notices.js";

export type Answer = Response | Notice<"chunk" | "usage">;

/** One attempt to have a call answered elsewhere. It passes on what comes back, once each and in order. */
export class Outgoing {
  /** Set while it is on its way or with a worker. */
  packed: Packed | undefined;
  /** The check, and the count of broken connections, that came last before it was sent. */
  round = 0;
  breaks = 0;
  sentAt = 0;
  /** The worker that it has been found with. */
  holder: string | undefined;
  /** A worker that died while it might have had it. */
  suspect: string | undefined;
  /** Answers that have arrived, and those that the call is done with. */
  received = 0;
  taken = 0;
  hasStreamed = false;
  /** Its last answer has arrived, so nothing that happens to the worker matters any more. */
  isAnswered = false;
  private hasBodies = false;
  private taking: Promise<void> | undefined;

  constructor(
    readonly id: string,
    readonly call: Call,
    readonly payload: Json,
    /** Earlier attempts that were lost. */
    readonly losses: number,
    /** The worker to send it to, in place of the queue group. */
    public target: string | undefined,
  ) {}

  get isAwaited(): boolean {
    return this.packed !== undefined && !this.isAnswered;
  }

  /** Addresses a notice about it. */
  get about(): { to: string; replyTo: string } {
    return { to: this.call.to, replyTo: this.id };
  }

  /** Whether this is the next answer. After a gap, the rest are asked for again. */
  isNext(seq: number | undefined): boolean {
    if (this.isAnswered || (seq ?? this.received) !== this.received) return false;
    this.received++;
    return true;
  }

  take(answer: Answer, link: Link): void {
    const isChunk = answer.kind === "notify" && answer.topic === "chunk";
    this.holder ??= answer.sender;
    this.hasStreamed ||= isChunk;
    this.hasBodies ||= answer.body !== undefined;
    this.isAnswered = answer.kind === "response" && !this.hasBodies;
    if (!this.taking && !isChunk && !answer.body) return void this.apply(answer as Response | Notice<"usage">, link);

    const step = async () => {
      const whole = await link.unpack(answer, () => !this.call.settled && this.packed !== undefined);
      if (whole.kind === "response" || whole.topic === "usage") return this.apply(whole, link);
      await this.call.write(whole.payload);
      this.taken++;
      if (answer.sender) link.tell(link.subjects.inbox(answer.sender), "ack", this.taken, this.about);
    };
    // An attempt that has been given up must not fail the call, which may have moved on.
    const fail = (error: unknown) => void (this.packed && this.call.abort(ConclaveError.from(error)));
    this.taking = (this.taking ?? Promise.resolve()).then(step).catch(fail);
  }

  private apply(answer: Response | Notice<"usage">, link: Link): void {
    const { call } = this;
    this.taken++;
    if (answer.kind === "notify") return void call.spend(answer.payload);
    this.isAnswered = true;
    const { error, details, state, usage, payload } = answer;
    try {
      // Whoever wrote it may be no Conclave, or may have other limits.
      const limit = link.payloadLimit();
      if (details) call.details = copyJson(details, "INVALID_OUTPUT", limit) as JsonObject;
      if (state) call.keep(copyJson(state, "INVALID_OUTPUT", limit) as typeof state);
      if (usage) call.spend(usage);
      if (error) call.reject(new ConclaveError(error.code, error.message, error));
      else call.resolve(copyJson(payload, "INVALID_OUTPUT", limit));
    } catch (fault) {
      call.reject(fault);
    }
  }
}
