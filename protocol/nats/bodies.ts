import { setTimeout as sleep } from "node:timers/promises";
import type { NatsConnection } from "@nats-io/transport-node";
import { ConclaveError } from "../errors.js";
import type { Message } from "../wire/message.js";
import { TICK } from "./notices.js";
import { permissionError } from "./permissions.js";
import type { Subjects } from "./subjects.js";

/** How long a large notice can be fetched. */
export const NOTICE_LIFE = 6 * TICK;
const MAX_PART = 512 * 1024;
/** Parts on their way to this process at once. The server cuts off a client that it has too much waiting for. */
const LANES = 16;
const PART_TIMEOUT = 5000;
const RETRY_AFTER = 200;

/** A message as text. If that is only a stand-in, `body` must be released once it has been fetched, as must `attached`. */
export type Packed = { text: string; body?: number; attached?: number[] };

/** Messages above the server's `max_payload`. The receiver fetches them in parts, so they hold up nothing else. */
export class Bodies {
  private readonly kept = new Map<number, Buffer>();
  private readonly lanes: Promise<unknown>[] = Array(LANES).fill(Promise.resolve());
  private lastId = 0;
  private lastLane = 0;

  constructor(
    private readonly nc: NatsConnection,
    private readonly subjects: Subjects,
    private readonly node: string,
    private readonly maxPayload: () => number,
  ) {
    nc.subscribe(subjects.body(node), {
      callback: (error, request) => {
        if (error) return;
        const [id = -1, offset = 0] = request.string().split(" ", 2).map(Number);
        request.respond(this.kept.get(id)?.subarray(offset, offset + Math.min(MAX_PART, maxPayload())));
      },
    });
  }

  pack(message: Message): Packed {
    const text = JSON.stringify(message);
    const limit = this.maxPayload();
    if (text.length * 3 <= limit || Buffer.byteLength(text) <= limit) return { text };
    const body = this.keep(text);
    const { v, id, kind, to, topic, replyTo, seq } = message as Message & Record<string, unknown>;
    return { text: JSON.stringify({ v, id, kind, to, topic, replyTo, seq, sender: this.node, body }), body: body.id };
  }

  /** Holds a text for another process to fetch. */
  keep(text: string): { id: number; bytes: number } {
    const data = Buffer.from(text);
    this.kept.set(++this.lastId, data);
    return { id: this.lastId, bytes: data.length };
  }

  release({ body, attached }: Packed): void {
    if (body !== undefined) this.kept.delete(body);
    if (attached) for (const id of attached) this.kept.delete(id);
  }

  /** Fetches the text behind a stand-in. The fetch goes on through an outage, for as long as the text is wanted. */
  async fetch(node: string, { id, bytes }: { id: number; bytes: number }, isWanted: () => boolean): Promise<string> {
    const parts: Uint8Array[] = [];
    for (let offset = 0; offset < bytes; ) {
      if (!isWanted() || this.nc.isClosed()) throw new ConclaveError("CANCELLED", "a large message was given up");
      const part = await this.part(node, `${id} ${offset}`);
      if (part instanceof ConclaveError) throw part;
      if (part?.length === 0) throw new ConclaveError("UNAVAILABLE", "the sender no longer has its large message");
      if (!part) await sleep(RETRY_AFTER);
      else offset += part.length;
      if (part) parts.push(part);
    }
    return Buffer.concat(parts).toString();
  }

  /** Gives undefined if the request is worth repeating, and an error if it is not. */
  private part(node: string, which: string): Promise<Uint8Array | ConclaveError | undefined> {
    const lane = this.lastLane++ % LANES;
    const part = (this.lanes[lane] as Promise<unknown>)
      .then(() => this.nc.request(this.subjects.body(node), which, { timeout: PART_TIMEOUT }))
      .then(({ data }) => data, permissionError);
    this.lanes[lane] = part.then(() => {});
    return part;
  }
}
