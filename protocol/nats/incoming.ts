import type { Call } from "../call/call.js";
import { ConclaveError } from "../errors.js";
import type { Chunk, Spend } from "../plugin/context.js";
import type { Message, Request } from "../wire/message.js";
import type { Outcome } from "../wire/step.js";
import type { Packed } from "./bodies.js";
import type { Bus } from "./bus.js";
import { callOf, errorOf, refusalOf, responseOf } from "./envelope.js";
import type { TransportHost } from "./host.js";
import { notice, type PayloadOf } from "./notices.js";
import { inBatches } from "./steps.js";

/** Answers that may be on their way before a writer must wait for its reader. */
const WINDOW = 16;

/** A call from another process. Its answers are kept until the sender confirms them, in case one is lost. */
export class Incoming {
  /** The call is absent while a large request is fetched, and once nothing of it is left to stop. */
  call: Call | undefined;
  /** How many answers have been sent. */
  sent = 0;
  /** Whether the last answer has been sent, or the sender wants no more. */
  isOver = false;
  isCutOffByShutdown = false;
  /** Only these fields of the request are kept, as this object outlives the call. */
  private readonly request: Pick<Request, "id" | "from" | "to" | "sender">;
  private kept: Packed[] = [];
  /** The notice that the call waits, until it is sent. */
  private waitNotice: NodeJS.Immediate | undefined;
  private writers: (() => void)[] | undefined;
  /** The `progress` notices that the sender has yet to confirm, oldest first. */
  private reports: { seq: number; wake(): void }[] | undefined;

  constructor(
    private readonly bus: Bus,
    request: Request,
    /** The subject for answers. A notify has none. */
    private readonly replyTo: string | undefined,
    /** The call's place in the order of arrival. */
    readonly arrival: number,
    private readonly onOver: (incoming: Incoming) => void,
  ) {
    this.request = { id: request.id, from: request.from, to: request.to, sender: request.sender };
  }

  get id(): string {
    return this.request.id;
  }

  /** Only a sender with an inbox can be told to go elsewhere, and only while nothing has run. */
  get isMovable(): boolean {
    return this.call?.queue !== undefined && this.request.sender !== undefined && !this.isOver;
  }

  /** Makes the call, from the whole of its request. */
  begin(request: Request, host: TransportHost): Call {
    // A provider may give null for an amount that it does not know.
    const onSpend = (spend: Spend) =>
      this.notify(
        "usage",
        Object.fromEntries(Object.entries(spend).filter(([, amount]) => typeof amount === "number")),
      );
    const onWait = (isWaiting: boolean) => request.ceiling !== undefined && this.reportWait(isWaiting);
    const sink = request.stream && request.sender ? (chunk: Chunk) => this.write(chunk) : undefined;
    const report = request.reports && request.sender ? (outcomes: Outcome[]) => this.report(outcomes) : undefined;
    const call = callOf(request, { onSpend, onWait, sink, report }, () => {
      if (this.isOver) return;
      // To its sender a call that a shutdown has cut off is not cancelled but lost, and may go to another replica.
      this.isCutOffByShutdown =
        call.error?.code === "CANCELLED" && call.aborted && !!request.sender && host.isClosing();
      this.end(this.isCutOffByShutdown ? undefined : this.response(call, request, host.progress(call)));
      if (!call.children?.length) this.call = undefined;
    });
    host.receive(call, request);
    this.call = call;
    return call;
  }

  /**
   * Keeps a sender that never marks its repeats, such as version 0.1, from making one. No sender repeats a call that has
   * streamed, and empty reasoning is no part of an answer.
   */
  forbidRepeat(): void {
    this.notify("chunk", { type: "reasoning", text: "" });
  }

  /** Stops the call, and answers with the reason. */
  fail(error: ConclaveError): void {
    if (this.call) return void this.call.abort(error);
    this.end(refusalOf(this.request, error, this.sent));
  }

  /** Hands the call back to its sender, for `node` or else for any other replica. */
  redirect(node: string | undefined): void {
    this.end(notice(this.bus.id, "redirect", { node }, { replyTo: this.request.id, seq: this.sent }));
    this.call?.abort(new ConclaveError("CANCELLED", "the call moved to another replica"));
  }

  /** Releases the first `taken` answers, which the sender is done with. */
  confirm(taken: number): void {
    const done = this.kept.splice(0, Math.max(0, taken - (this.sent - this.kept.length)));
    for (const packed of done) this.bus.bodies.release(packed);
    while (this.reports?.[0] && this.reports[0].seq < taken) this.reports.shift()?.wake();
    if (this.writers && this.kept.length < WINDOW) for (const wake of this.writers.splice(0)) wake();
  }

  resend(from: number): void {
    const missing = this.kept.slice(Math.max(0, from - (this.sent - this.kept.length)));
    for (const { text } of missing) this.bus.outbox.post(this.replyTo as string, text);
  }

  /** Stops the call and releases its answers, as the sender no longer wants them. */
  discard(reason?: ConclaveError): void {
    if (!this.isOver) {
      this.end(undefined);
      this.call?.abort(reason ?? new ConclaveError("CANCELLED", "the sender no longer waits for this call"));
    } else if (reason) this.call?.abort(reason);
    this.confirm(this.sent);
  }

  private write(chunk: Chunk): Promise<void> | undefined {
    this.notify("chunk", chunk);
    if (this.kept.length < WINDOW) return undefined;
    return new Promise((wake) => {
      this.writers ??= [];
      this.writers.push(wake);
    });
  }

  private report(outcomes: Outcome[]): Promise<void> {
    if (this.isOver) return Promise.resolve();
    return new Promise((wake) => {
      for (const batch of inBatches(outcomes)) this.notify("progress", batch);
      this.reports ??= [];
      this.reports.push({ seq: this.sent - 1, wake });
    });
  }

  /** Steps that do not fit in the response go ahead of it. Of the senders that take no reports, only a notify's may try again. */
  private response(call: Call, request: Request, progress: Outcome[] | undefined): Message {
    const batches = progress && !(request.detached && call.error) ? inBatches(progress) : [];
    if (batches.length > 1 && call.run.report) for (const batch of batches) this.notify("progress", batch);
    // Each request has a notice of its own, since their inputs together could pass the limit on a message.
    for (const { error, ...made } of call.run.requests ?? []) {
      this.notify("called", { ...made, error: error && errorOf(ConclaveError.from(error)) });
    }
    return responseOf(call, request, this.sent, batches.length > 1 ? undefined : progress);
  }

  /** A wait that ends within this turn of the loop is not worth two notices. */
  private reportWait(isWaiting: boolean): void {
    if (isWaiting) {
      this.waitNotice = setImmediate(() => {
        this.waitNotice = undefined;
        this.notify("waiting", true);
      });
    } else if (this.waitNotice) {
      clearImmediate(this.waitNotice);
      this.waitNotice = undefined;
    } else this.notify("waiting", false);
  }

  private notify<T extends "called" | "chunk" | "progress" | "usage" | "waiting">(
    topic: T,
    payload: PayloadOf<T>,
  ): void {
    if (this.isOver || !this.request.sender) return;
    this.answer(notice(this.bus.id, topic, payload, { replyTo: this.request.id, seq: this.sent }));
  }

  private end(last: Message | undefined): void {
    if (this.isOver) return;
    this.isOver = true;
    if (last) this.answer(last);
    if (this.reports) for (const { wake } of this.reports.splice(0)) wake();
    this.onOver(this);
  }

  private answer(message: Message): void {
    const { bus, replyTo, request } = this;
    if (!replyTo) return;
    const packed = bus.bodies.pack(message);
    this.sent++;
    if (request.sender) {
      this.kept.push(packed);
      return void bus.outbox.post(replyTo, packed.text);
    }
    if (!packed.body) return void bus.publish(replyTo, packed.text);
    bus.bodies.release(packed);
    const error = { code: "TOO_LARGE", message: "the reply is larger than the server's max_payload" };
    bus.publish(replyTo, JSON.stringify({ ...JSON.parse(packed.text), sender: undefined, body: undefined, error }));
  }
}
