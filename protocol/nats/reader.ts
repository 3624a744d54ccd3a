import type { Msg, NatsConnection, Subscription } from "@nats-io/transport-node";
import { ConclaveError } from "../errors.js";
import type { Log } from "../plugin/context.js";
import type { Notify } from "../wire/message.js";
import { type Bodies, NOTICE_LIFE } from "./bodies.js";
import { decode, type Inbound, InvalidMessage, tryParse } from "./decode.js";
import { refusalOf } from "./envelope.js";
import type { Notice } from "./notices.js";
import { MAX_BATCH } from "./outbox.js";
import type { Subjects } from "./subjects.js";

/** A message holds a payload, and may hold history, details and state of that size too. */
const ENVELOPE = { factor: 4, slack: 16 * 2 ** 20 };

/** Handles a message, and says whether it belongs on the subject that it came by. */
type Listener = (message: Inbound, via: Msg) => boolean;

/** The parts of the bus that a reader uses. */
interface Source {
  readonly nc: NatsConnection;
  readonly subjects: Subjects;
  readonly bodies: Bodies;
  readonly log: Log;
  payloadLimit(): number;
  publish(subject: string, text: string): void;
}

/** Subscribes to subjects, and checks every message before a listener sees it. */
export class Reader {
  /** How many messages were dropped as invalid. */
  invalid = 0;
  /** The messages that have arrived while reading is paused. */
  private unread: (() => void)[] | undefined;

  constructor(private readonly bus: Source) {}

  get isPaused(): boolean {
    return this.unread !== undefined;
  }

  /** `onNoResponders` is told the reply subject of a message that nobody was subscribed to. */
  listen(subject: string, listener: Listener, { queue, onNoResponders }: ListenOptions = {}): Subscription {
    const read = (via: Msg) => {
      if (onNoResponders && via.data.length === 0 && via.headers?.code === 503) return onNoResponders(via.subject);
      const parsed = tryParse(via.string());
      const items = Array.isArray(parsed) && parsed.length ? parsed : [parsed];
      for (const item of items) this.deliver(decode(item), via, listener);
      if (items.length >= MAX_BATCH) this.pause();
    };
    const callback = (error: Error | null, via: Msg) => {
      // A refused subscription is logged by the bus.
      if (error) return;
      if (this.unread) this.unread.push(() => read(via));
      else read(via);
    };
    return this.bus.nc.subscribe(subject, { queue, callback });
  }

  /** Gives the whole message, fetching it if only a stand-in has arrived. */
  async fetchBody<T extends Inbound>(message: T, isWanted: () => boolean): Promise<T> {
    const { body, sender = "" } = message;
    if (!body) return message;
    const limit = this.bus.payloadLimit();
    if (body.bytes > limit * ENVELOPE.factor + ENVELOPE.slack) {
      throw new ConclaveError("TOO_LARGE", `the message is larger than the limit of ${limit} bytes (limits.payload)`);
    }
    const whole = decode(tryParse(await this.bus.bodies.fetch(sender, body, isWanted)));
    if (!(whole instanceof InvalidMessage) && !whole.body && identity(whole) === identity(message)) return whole as T;
    this.drop(this.bus.subjects.body(sender));
    if (whole instanceof InvalidMessage) throw whole.error(message.kind);
    throw new ConclaveError("UNAVAILABLE", "a large message was not the one announced", { retryable: false });
  }

  /** Calls `use` with the whole notice, at once if it has no body to fetch. A notice whose fetch fails is lost. */
  withBody<T extends Notice>(message: T, use: (whole: T) => void): void {
    if (!message.body) return void use(message);
    const deadline = Date.now() + NOTICE_LIFE;
    this.fetchBody(message, () => Date.now() < deadline).then(use, () => {});
  }

  drop(subject: string): void {
    // Only the 1st, 10th, 100th... are logged, so that a flood of messages does not flood the log.
    const isRound = Number.isInteger(Math.log10(++this.invalid));
    if (isRound) this.bus.log.warn({ subject, invalid: this.invalid }, "dropped an invalid message");
  }

  private deliver(message: Inbound | InvalidMessage, via: Msg, listener: Listener): void {
    try {
      if (message instanceof InvalidMessage) this.refuse(message, via, listener);
      else if (!listener(message, via)) this.drop(via.subject);
    } catch (err) {
      // An error thrown from a callback would stop the NATS client from reading for good.
      this.bus.log.error({ err, subject: via.subject }, "could not handle a message");
    }
  }

  /** Drops an invalid message, and fails the call that it belongs to, which would otherwise wait for its timeout. */
  private refuse(invalid: InvalidMessage, via: Msg, listener: Listener): void {
    const { kind, id, replyTo, seq } = invalid.callFields;
    this.drop(via.subject);
    if (kind === "request" && id && via.reply) {
      this.bus.publish(via.reply, JSON.stringify(refusalOf({ id, from: "", to: "" }, invalid.error(kind))));
    } else if (replyTo) listener(refusalOf({ id: replyTo, from: "", to: "" }, invalid.error(kind), seq), via);
  }

  /** Lets the answers to one array leave before the next is read, so that both ends of a busy connection work at once. */
  private pause(): void {
    this.unread = [];
    setImmediate(() => {
      const unread = this.unread ?? [];
      this.unread = undefined;
      let next = 0;
      while (next < unread.length && !this.unread) unread[next++]?.();
      if (this.unread) this.unread = unread.slice(next);
    });
  }
}

type ListenOptions = { queue?: string; onNoResponders?(reply: string): void };

function identity(message: Inbound): string {
  return `${message.kind} ${message.id} ${message.to} ${(message as Notify).topic}`;
}
