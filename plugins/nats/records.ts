import { randomUUID } from "node:crypto";
import { type ApiError, JetStreamApiError, type StoredMsg, type StreamInfo } from "@nats-io/jetstream";
import { API_ERRORS, apiErrorCode, type JetStream, REQUEST_TIMEOUT } from "../../protocol/nats/jetstream.js";
import { token } from "../../protocol/nats/subjects.js";
import type { Space } from "../../protocol/plugin/store.js";
import type { Entry } from "../stores/entry.js";

const MAX_PART = 512 * 1024;
/** Room for the headers, which count towards the server's limit. */
const HEADERS = 256;

type Written = Omit<Entry, "revision">;

/** A record too large for one message is split into parts, and its own message holds this reference to them. */
type Parts = { prefix: string; count: number };

/**
 * Records as messages of one stream: one subject each, with the message's sequence as its revision. Below a space,
 * `=` leads to its records and `+` to the parts of the large ones, so one wildcard covers a space and all under it.
 */
export class Records {
  constructor(
    private readonly js: JetStream,
    private readonly stream: string,
    private readonly root: string,
  ) {}

  subject(space: Space, ...rest: string[]): string {
    return [this.root, ...space.map(token), ...rest].join(".");
  }

  /** Reads from the stream's leader, so the result is never stale. */
  last(subject: string): Promise<StoredMsg | null> {
    return this.js.retry(() => this.js.manager.streams.getMessage(this.stream, { last_by_subj: subject }));
  }

  /** The first message that matches, from a sequence on. */
  next(filter: string, seq: number): Promise<StoredMsg | null> {
    const query = { seq, next_by_subj: filter };
    return this.js.retry(() => this.js.manager.streams.getMessage(this.stream, query));
  }

  /** The record that has this revision, if one still does. */
  async at(seq: number): Promise<Entry | null> {
    const message = await this.js.retry(() => this.js.manager.streams.getMessage(this.stream, { seq }));
    return message && this.read(message);
  }

  async lastSequence(): Promise<number> {
    return (await this.js.retry(() => this.js.manager.streams.info(this.stream))).state.last_seq;
  }

  /** The first page of the subjects that match, and the stream's last sequence from just before they were found. */
  subjects(filter: string): Promise<{ subjects: string[]; lastSequence: number }> {
    const [api, query] = [`$JS.API.STREAM.INFO.${this.stream}`, JSON.stringify({ subjects_filter: filter })];
    // The client's own `info` would go on to fetch every page, each of 100,000 subjects.
    return this.js.retry(async () => {
      const reply = await this.js.nc.request(api, query, { timeout: REQUEST_TIMEOUT });
      const { error, state } = reply.json<StreamInfo & { error?: ApiError }>();
      if (error) throw new JetStreamApiError(error);
      return { subjects: Object.keys(state.subjects ?? {}), lastSequence: state.last_seq };
    });
  }

  /** Returns null if the message is a part of a record, or if the record was replaced while its parts were read. */
  async read(message: StoredMsg): Promise<Entry | null> {
    if (!message.subject.includes(".=.")) return null;
    const parts = partsOf(message);
    const pieces: Uint8Array[] = parts ? [] : [message.data];
    while (parts && pieces.length < parts.count) {
      const piece = await this.last(`${parts.prefix}.${pieces.length}`);
      if (!piece) return null;
      pieces.push(piece.data);
    }
    const text = Buffer.concat(pieces).toString();
    const end = text.indexOf("\n");
    return { ...JSON.parse(text.slice(0, end)), json: text.slice(end + 1), revision: message.seq };
  }

  /** Every write names the revision that it replaces, so that revision's parts are known and can be deleted. */
  async write({ json, ...about }: Written, ifRevision: number | undefined): Promise<number | null> {
    const subject = this.subject(about.space, "=", token(about.key));
    let previous = ifRevision ? await this.last(subject) : null;
    if (ifRevision && previous?.seq !== ifRevision) return null;

    const data = Buffer.from(`${JSON.stringify(about)}\n${json}`);
    const parts = await this.writeParts(about.space, data);
    for (;;) {
      const revision = await this.publish(subject, parts ? JSON.stringify(parts) : data, previous?.seq ?? 0);
      if (revision !== null || ifRevision !== undefined) {
        const unused = revision === null ? parts : previous && partsOf(previous);
        if (unused) await this.purge(`${unused.prefix}.*`);
        return revision;
      }
      previous = await this.last(subject);
    }
  }

  /** Removing by sequence removes that revision or nothing. */
  async remove(subject: string, ifRevision: number | undefined): Promise<void> {
    const { js, stream } = this;
    const message = await this.last(subject);
    if (!message || message.seq !== (ifRevision ?? message.seq)) return;
    try {
      await js.retry(() => js.manager.streams.deleteMessage(stream, message.seq, false));
    } catch (error) {
      if ((await this.last(subject))?.seq === message.seq) throw error;
    }
    const parts = partsOf(message);
    if (parts) await this.purge(`${parts.prefix}.*`);
  }

  async purge(filter: string): Promise<void> {
    await this.js.retry(() => this.js.manager.streams.purge(this.stream, { filter }));
  }

  private async writeParts(space: Space, data: Buffer): Promise<Parts | undefined> {
    const size = Math.min(MAX_PART, this.js.maxPayload / 2 - HEADERS);
    if (data.length <= size) return undefined;
    const parts = { prefix: this.subject(space, "+", randomUUID()), count: Math.ceil(data.length / size) };
    for (let i = 0; i < parts.count; i++) {
      await this.publish(`${parts.prefix}.${i}`, data.subarray(i * size, (i + 1) * size));
    }
    return parts;
  }

  /** The id makes a second try safe when the answer to the first was lost: the server then gives the same revision. */
  private async publish(subject: string, data: Buffer | string, lastSubjectSequence?: number): Promise<number | null> {
    const options = { msgID: randomUUID(), expect: { lastSubjectSequence } };
    try {
      return (await this.js.retry(() => this.js.client.publish(subject, data, options))).seq;
    } catch (error) {
      if (API_ERRORS.wrongLastSequence.includes(apiErrorCode(error))) return null;
      throw error;
    }
  }
}

/** A whole record has a line break after its fields. */
function partsOf({ data }: StoredMsg): Parts | undefined {
  return data.includes(10) ? undefined : JSON.parse(Buffer.from(data).toString());
}
