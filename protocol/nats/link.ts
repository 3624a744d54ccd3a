import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Msg, NatsConnection, Subscription } from "@nats-io/transport-node";
import type { Log } from "../context.js";
import { ConclaveError } from "../errors.js";
import type { Notify } from "../message.js";
import { Bodies } from "./bodies.js";
import { type ConnectionSettings, isNoResponders } from "./connection.js";
import { decode, type Inbound, Invalid, tryParse } from "./decode.js";
import { refusalOf } from "./envelope.js";
import { type Notice, notice, type PayloadOf, TICK, type Topic } from "./notices.js";
import { Subjects } from "./subjects.js";

/** Messages in one array. More would leave the two ends working in turns. */
export const MAX_BATCH = 32;
/** A message holds a payload, and may hold history, details and state of that size too. */
const ENVELOPE = { factor: 4, slack: 16 * 2 ** 20 };
/** How long a large notice can be fetched. */
const NOTICE_LIFE = 6 * TICK;
/** A pause after which others may have taken this process for dead. */
const STALL = 4 * TICK;

/** Says whether the message belongs on the subject that it came by. */
export type Listener = (message: Inbound, via: Msg) => boolean;

interface LinkEvents {
  tick: [];
  reconnect: [];
  /** Posted messages are about to leave. */
  flush: [];
}

/** One process's connection. It checks all that comes in, and sends together what is posted in one turn of the loop. */
export class Link extends EventEmitter<LinkEvents> {
  readonly id = randomBytes(8).toString("hex");
  readonly subjects: Subjects;
  readonly bodies: Bodies;
  isUp = true;
  reconnects = 0;
  /** Messages dropped as invalid. */
  invalid = 0;
  /** The server's limit on one message. */
  maxPayload = 0;
  private outbox = new Map<string, string[]>();
  /** Present while reading is paused. */
  private unread: (() => void)[] | undefined;
  private isFlushDue = false;
  private awakeAt = Date.now();
  private catchingUp: Promise<void> | undefined;
  private readonly timer = setInterval(() => {
    void this.catchUp();
    this.emit("tick");
  }, TICK);

  constructor(
    readonly nc: NatsConnection,
    readonly settings: ConnectionSettings,
    readonly log: Log,
    /** `limits.payload`, which a reload may change. */
    readonly payloadLimit: () => number,
  ) {
    super();
    this.subjects = new Subjects(settings.namespace);
    this.bodies = new Bodies(nc, this.subjects, this.id, () => this.maxPayload);
    this.readLimit();
    void this.watch();
  }

  /** `onUnheard` is told the reply subject of a message that nobody was subscribed to. */
  listen(subject: string, listener: Listener, { queue, onUnheard }: ListenOptions = {}): Subscription {
    const read = (via: Msg) => {
      if (onUnheard && via.data.length === 0 && via.headers?.code === 503) return onUnheard(via.subject);
      const parsed = tryParse(via.string());
      const items = Array.isArray(parsed) && parsed.length ? parsed : [parsed];
      for (const item of items) this.deliver(decode(item), via, listener);
      if (items.length >= MAX_BATCH) this.pause();
    };
    const callback = (error: Error | null, via: Msg) => {
      // A refused subscription is logged by `watch`.
      if (error) return;
      if (this.unread) this.unread.push(() => read(via));
      else read(via);
    };
    return this.nc.subscribe(subject, { queue, callback });
  }

  /** The whole of a message that came as a stand-in. */
  async unpack<T extends Inbound>(message: T, isWanted: () => boolean): Promise<T> {
    const { body, sender = "" } = message;
    if (!body) return message;
    const limit = this.payloadLimit();
    if (body.bytes > limit * ENVELOPE.factor + ENVELOPE.slack) {
      throw new ConclaveError("TOO_LARGE", `the message is larger than the limit of ${limit} bytes (limits.payload)`);
    }
    const whole = decode(tryParse(await this.bodies.fetch(sender, body, isWanted)));
    if (!(whole instanceof Invalid) && !whole.body && identity(whole) === identity(message)) return whole as T;
    this.drop(this.subjects.body(sender));
    if (whole instanceof Invalid) throw whole.error(message.kind);
    throw new ConclaveError("UNAVAILABLE", "a large message was not the one announced", { retryable: false });
  }

  /** Gives `use` the whole of a notice: at once, unless it must be fetched. One that cannot be is as good as lost. */
  open<T extends Notice>(message: T, use: (whole: T) => void): void {
    if (!message.body) return void use(message);
    const deadline = Date.now() + NOTICE_LIFE;
    this.unpack(message, () => Date.now() < deadline).then(use, () => {});
  }

  /** Sends at the end of this turn of the loop. Only a process with an inbox takes arrays. */
  post(subject: string, text: string): void {
    if (!this.outbox.get(subject)?.push(text)) this.outbox.set(subject, [text]);
    this.flushSoon();
  }

  tell<T extends Topic>(subject: string, topic: T, payload: PayloadOf<T>, about?: Parameters<typeof notice>[3]): void {
    const packed = this.bodies.pack(notice(this.id, topic, payload, about));
    if (packed.body) setTimeout(() => this.bodies.release(packed), NOTICE_LIFE).unref();
    this.post(subject, packed.text);
  }

  /** Sends now, after all that has been posted, and never in an array. */
  announce(subject: string, text: string, reply?: string): void {
    this.flush();
    this.publish(subject, text, reply);
  }

  /** What is sent during an outage is lost; the checks make up for that. */
  publish(subject: string, text: string, reply?: string): void {
    if (!this.isUp) return;
    try {
      this.nc.publish(subject, Buffer.from(text), reply === undefined ? undefined : { reply });
    } catch (error) {
      this.log.warn({ err: error, subject }, "could not send a message");
    }
  }

  /** Splits texts into runs of at most `most` that each fit in one message. */
  *batches(texts: string[], most: number): Generator<[text: string, from: number, to: number]> {
    for (let from = 0, to = 1; from < texts.length; from = to++) {
      let length = (texts[from] as string).length + 2;
      for (; to < texts.length && to - from < most; to++) {
        length += (texts[to] as string).length + 1;
        if (length * 3 > this.maxPayload) break;
      }
      yield [to - from === 1 ? (texts[from] as string) : `[${texts.slice(from, to).join(",")}]`, from, to];
    }
  }

  flushSoon(): void {
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    process.nextTick(this.flush);
  }

  readonly flush = (): void => {
    if (!this.isFlushDue) return;
    this.isFlushDue = false;
    this.emit("flush");
    const { outbox } = this;
    if (outbox.size === 0) return;
    this.outbox = new Map();
    for (const [subject, texts] of outbox) {
      for (const [text] of this.batches(texts, MAX_BATCH)) this.publish(subject, text);
    }
  };

  /** Resolves once the server has all that was sent, or is found to be away. */
  async settle(): Promise<void> {
    this.flush();
    if (this.isUp) await this.nc.flush().catch(() => {});
  }

  /**
   * After a stall, resolves once all that was sent here meanwhile has been read, as that may undo what is under way.
   * At any other time it gives nothing to wait for.
   */
  catchUp(): Promise<void> | undefined {
    const time = Date.now();
    if (time - this.awakeAt > STALL) this.catchingUp ??= this.readAll();
    this.awakeAt = time;
    return this.catchingUp;
  }

  /** Whether the server says that a process has no connection. One that is merely silent still has. */
  isGone(node: string): Promise<boolean> {
    const pulse = JSON.stringify(notice(this.id, "pulse", null));
    return this.nc.request(this.subjects.inbox(node), pulse, { timeout: TICK }).then(() => false, isNoResponders);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.settle();
    this.isUp = false;
    await this.nc.close();
  }

  drop(subject: string): void {
    // At the first, the tenth, the hundredth: a flood must not become a flood of logs.
    const isRound = Number.isInteger(Math.log10(++this.invalid));
    if (isRound) this.log.warn({ subject, invalid: this.invalid }, "dropped an invalid message");
  }

  private deliver(message: Inbound | Invalid, via: Msg, listener: Listener): void {
    try {
      if (message instanceof Invalid) this.refuse(message, via, listener);
      else if (!listener(message, via)) this.drop(via.subject);
    } catch (err) {
      // The client would stop reading for good.
      this.log.error({ err, subject: via.subject }, "could not handle a message");
    }
  }

  /** Drops it, and fails the call that it belongs to, which would otherwise wait for its timeout. */
  private refuse(invalid: Invalid, via: Msg, listener: Listener): void {
    const { kind, id, replyTo, seq } = invalid.clues;
    this.drop(via.subject);
    if (kind === "request" && id && via.reply) {
      this.publish(via.reply, JSON.stringify(refusalOf({ id, from: "", to: "" }, invalid.error(kind))));
    } else if (replyTo) listener(refusalOf({ id: replyTo, from: "", to: "" }, invalid.error(kind), seq), via);
  }

  private async readAll(): Promise<void> {
    // Not in the middle of the read that met the stall.
    await nextTurn();
    await this.settle();
    while (this.unread) await nextTurn();
    this.catchingUp = undefined;
  }

  /** Lets the answers to one array leave before the next is read, so that both ends of a busy link work at once. */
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

  private readLimit(): void {
    this.maxPayload = this.nc.info?.max_payload ?? this.maxPayload;
  }

  private async watch(): Promise<void> {
    // A refused login is tried again several times a second.
    let lastError: string | undefined;
    for await (const status of this.nc.status()) {
      if (status.type === "error" && status.error.message !== lastError) {
        lastError = status.error.message;
        this.log.error(`NATS: ${lastError}`);
      }
      if (status.type === "disconnect" && this.isUp) {
        this.isUp = false;
        this.log.warn({ server: status.server }, "lost the NATS server; trying again until it is back");
      } else if (status.type === "reconnect") {
        this.isUp = true;
        this.reconnects++;
        lastError = undefined;
        this.readLimit();
        this.log.info({ server: status.server }, "connected to NATS again");
        this.emit("reconnect");
      }
    }
  }
}

type ListenOptions = { queue?: string; onUnheard?(reply: string): void };

function identity(message: Inbound): string {
  return `${message.kind} ${message.id} ${message.to} ${(message as Notify).topic}`;
}
