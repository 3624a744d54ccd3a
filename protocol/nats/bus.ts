import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { errors, type NatsConnection } from "@nats-io/transport-node";
import type { ConclaveError } from "../errors.js";
import type { Log } from "../plugin/context.js";
import { Bodies, NOTICE_LIFE } from "./bodies.js";
import { type ConnectionSettings, isNoResponders } from "./connection.js";
import { notice, type PayloadOf, TICK, type Topic } from "./notices.js";
import { Outbox } from "./outbox.js";
import { permissionError } from "./permissions.js";
import { Reader } from "./reader.js";
import { Subjects } from "./subjects.js";

/** A pause after which other processes may have taken this one for dead. */
const STALL = 4 * TICK;

interface BusEvents {
  tick: [];
  reconnect: [];
  /** Posted messages are about to leave. */
  flush: [];
  /** The server has refused a subject. */
  denied: [subject: string, error: ConclaveError];
}

/** One process's connection to its namespace, with the clock that drives its pulses and checks. */
export class Bus extends EventEmitter<BusEvents> {
  readonly id = randomBytes(8).toString("hex");
  readonly subjects: Subjects;
  readonly bodies: Bodies;
  readonly outbox = new Outbox(this, () => this.emit("flush"));
  readonly reader: Reader;
  isUp = true;
  reconnects = 0;
  /** The server's limit on one message. */
  maxPayload = 0;
  private firstDenial: ConclaveError | undefined;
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
    this.reader = new Reader(this);
    this.readLimit();
    void this.watch();
  }

  /** Posts a notice. */
  notify<T extends Topic>(
    subject: string,
    topic: T,
    payload: PayloadOf<T>,
    about?: Parameters<typeof notice>[3],
  ): void {
    const packed = this.bodies.pack(notice(this.id, topic, payload, about));
    if (packed.body) setTimeout(() => this.bodies.release(packed), NOTICE_LIFE).unref();
    this.outbox.post(subject, packed.text);
  }

  /** Sends now, after all that has been posted, and never in an array. */
  publishNow(subject: string, text: string, reply?: string): void {
    this.outbox.flush();
    this.publish(subject, text, reply);
  }

  /** A message that is published during an outage is lost. The callers' checks find such losses. */
  publish(subject: string, text: string, reply?: string): void {
    if (!this.isUp) return;
    try {
      this.nc.publish(subject, Buffer.from(text), reply === undefined ? undefined : { reply });
    } catch (error) {
      this.log.warn({ err: error, subject }, "could not send a message");
    }
  }

  /** Resolves once the server has all that was sent, or is found to be away. */
  async roundTrip(): Promise<void> {
    this.outbox.flush();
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

  /** Whether the server says that a process has no connection. A process that is only silent still has one. */
  isGone(node: string): Promise<boolean> {
    const pulse = JSON.stringify(notice(this.id, "pulse", null));
    return this.nc.request(this.subjects.inbox(node), pulse, { timeout: TICK }).then(() => false, isNoResponders);
  }

  /** Throws if the server has refused any subject so far. It tells of that only after the fact, and drops the message. */
  async requirePermissions(): Promise<void> {
    // This request tries the subjects of answers, which no other message uses before the first call.
    void this.isGone(this.id);
    await this.roundTrip();
    await nextTurn();
    if (this.firstDenial) throw this.firstDenial;
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.roundTrip();
    this.isUp = false;
    await this.nc.close();
  }

  private async readAll(): Promise<void> {
    // Not in the middle of the read that met the stall.
    await nextTurn();
    await this.roundTrip();
    while (this.reader.isPaused) await nextTurn();
    this.catchingUp = undefined;
  }

  private readLimit(): void {
    this.maxPayload = this.nc.info?.max_payload ?? this.maxPayload;
  }

  private async watch(): Promise<void> {
    // A refused login is tried again several times a second.
    let lastError: string | undefined;
    for await (const status of this.nc.status()) {
      if (status.type === "error" && status.error instanceof errors.PermissionViolationError) {
        const denial = permissionError(status.error) as ConclaveError;
        this.firstDenial ??= denial;
        this.emit("denied", status.error.subject, denial);
      }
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
