import type { Call } from "../call.js";
import type { Chunk, Spend } from "../context.js";
import { ConclaveError } from "../errors.js";
import type { Message, Request } from "../message.js";
import type { Packed } from "./bodies.js";
import { callOf, refusalOf, responseOf } from "./envelope.js";
import type { Host } from "./host.js";
import type { Link } from "./link.js";
import { notice } from "./notices.js";

/** Answers that may be on their way before a writer must wait for its reader. */
const WINDOW = 16;

/** A call from another process. It keeps what it has answered until the sender has it, in case that was lost. */
export class Incoming {
  /** Absent until a large request has been fetched, and once there is nothing left of it to stop. */
  call: Call | undefined;
  /** How many answers it has given. */
  sent = 0;
  /** Its last answer has been given, or none is wanted any more. */
  isOver = false;
  isGivenUp = false;
  /** Not the whole of it, as this outlives the call. */
  private readonly request: Pick<Request, "id" | "from" | "to" | "sender">;
  private kept: Packed[] = [];
  private writers: (() => void)[] | undefined;

  constructor(
    private readonly link: Link,
    request: Request,
    /** Where its answers go. A notify has none. */
    private readonly replyTo: string | undefined,
    /** Its place in the order of arrival. */
    readonly arrival: number,
    private readonly onOver: (incoming: Incoming) => void,
  ) {
    this.request = { id: request.id, from: request.from, to: request.to, sender: request.sender };
  }

  /** Only a sender with an inbox can be told to go elsewhere, and only while nothing has run. */
  get isMovable(): boolean {
    return this.call?.queue !== undefined && this.request.sender !== undefined && !this.isOver;
  }

  /** Makes the call, from the whole of its request. */
  begin(request: Request, host: Host): Call {
    // A provider may give null for an amount that it does not know.
    const onSpend = (spend: Spend) =>
      this.notify(
        "usage",
        Object.fromEntries(Object.entries(spend).filter(([, amount]) => typeof amount === "number")),
      );
    const onWait = (isWaiting: boolean) => request.ceiling !== undefined && this.notify("waiting", isWaiting);
    const call = callOf(request, host, { onSpend, onWait }, () => {
      if (this.isOver) return;
      // To its sender a call that a shutdown has cut off is not cancelled but lost, and may go to another replica.
      this.isGivenUp = call.error?.code === "CANCELLED" && call.aborted && !!request.sender && host.isClosing();
      this.end(this.isGivenUp ? undefined : responseOf(call, request, this.sent));
      if (!call.children?.size) this.call = undefined;
    });
    if (request.stream && request.sender) call.sink = (chunk) => this.write(chunk);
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

  /** Stops it, and answers with the reason. */
  fail(error: ConclaveError): void {
    if (this.call) return void this.call.abort(error);
    this.end(refusalOf(this.request, error, this.sent));
  }

  /** Hands it back to its sender, for `node` or else for any other replica. */
  redirect(node: string | undefined): void {
    this.end(notice(this.link.id, "redirect", { node }, { replyTo: this.request.id, seq: this.sent }));
    this.call?.abort(new ConclaveError("CANCELLED", "the call moved to another replica"));
  }

  /** The sender is done with this many answers. */
  confirm(taken: number): void {
    const done = this.kept.splice(0, Math.max(0, taken - (this.sent - this.kept.length)));
    for (const packed of done) this.link.bodies.release(packed);
    if (this.writers && this.kept.length < WINDOW) for (const wake of this.writers.splice(0)) wake();
  }

  resend(from: number): void {
    const missing = this.kept.slice(Math.max(0, from - (this.sent - this.kept.length)));
    for (const { text } of missing) this.link.post(this.replyTo as string, text);
  }

  /** Its sender wants nothing more of it. */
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

  private notify(topic: "chunk" | "usage" | "waiting", payload: Chunk | Spend | boolean): void {
    if (this.isOver || !this.request.sender) return;
    this.answer(notice(this.link.id, topic, payload, { replyTo: this.request.id, seq: this.sent }));
  }

  private end(last: Message | undefined): void {
    if (this.isOver) return;
    this.isOver = true;
    if (last) this.answer(last);
    this.onOver(this);
  }

  private answer(message: Message): void {
    const { link, replyTo, request } = this;
    if (!replyTo) return;
    const packed = link.bodies.pack(message);
    this.sent++;
    if (request.sender) {
      this.kept.push(packed);
      return void link.post(replyTo, packed.text);
    }
    if (!packed.body) return void link.publish(replyTo, packed.text);
    link.bodies.release(packed);
    const error = { code: "TOO_LARGE", message: "the reply is larger than the server's max_payload" };
    link.publish(replyTo, JSON.stringify({ ...JSON.parse(packed.text), sender: undefined, body: undefined, error }));
  }
}
