import { hash, randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { Conclave, RunOptions } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import { type Receipt, Receipts } from "./receipts.js";

export const DEFAULT_RECONNECT = 30_000;

/** A run that this server is working on. `result` never rejects. */
export type Ticket = { runId: string; result: Promise<Result>; cancel(): void };

/** What a protocol's adapter knows of the sender of one request. */
export interface Client {
  /** Resolves when the exchange is over: true if the whole answer was sent, false if the client left first. */
  isAnswered: Promise<boolean>;
  /** Tells apart the clients that name no user: their address, for one. */
  origin?: unknown;
  /** The parts of the request that the run does not see. They may still tell two customers apart. */
  ignored?: unknown;
  /** Set if the client says whether this is its first try. */
  isRetry?: boolean;
  /** Is told how long the run keeps the request's body in memory. */
  hold?(until: Promise<unknown>): void;
}

/** Starts the run with this id. `isRepeat` says that the id is that of an earlier, recorded run. */
type Launch = (runId: string, isRepeat: boolean) => Ticket;

/** A run whose answer no client has yet. */
type Open = {
  fingerprint: string;
  ticket: Promise<Ticket>;
  clients: number;
  receipt?: Receipt;
  timer?: NodeJS.Timeout;
};

/**
 * Leads a repeated request to its first run. Equal words do not make a repeat: the first request must also be without
 * its answer. So a run outlives its client for `reconnect` milliseconds, and is forgotten once a client has its answer.
 */
export class Repeats {
  private readonly open = new Map<string, Set<Open>>();
  /** The latest write of each receipt, which the next must wait for. */
  private readonly writes = new Map<string, Promise<unknown>>();
  private readonly receipts: Receipts;

  constructor(
    private readonly app: Conclave,
    private readonly reconnect = DEFAULT_RECONNECT,
  ) {
    this.receipts = new Receipts(app);
  }

  /** Gives the ticket of the run that this request repeats, or else of a new one. */
  async meet(input: unknown, order: RunOptions, client: Client, launch: Launch): Promise<Ticket> {
    const fingerprint = fingerprintOf(input, order, client);
    const isNamed = order.runId !== undefined;
    // Strangers may send the same words at once. A user whose client says that it is retrying is no stranger.
    const countsTries = !isNamed && order.user !== undefined && client.isRetry !== undefined;
    const isSureRepeat = countsTries && client.isRetry === true;
    if (this.open.has(fingerprint)) await noticeDisconnects();
    const twins = this.open.get(fingerprint) ?? new Set<Open>();
    let run = [...twins].findLast(({ clients }) => clients === 0 || isSureRepeat);
    if (!run) {
      // A run that has a key needs no receipt, and equal requests that overlap have only one.
      const needsReceipt = !isNamed && this.app.records && twins.size === 0;
      const begin = async (): Promise<Ticket> => {
        const runId = order.runId ?? randomUUID();
        if (needsReceipt) created.receipt = await this.takeReceipt(fingerprint, runId, isSureRepeat);
        const chosen = created.receipt?.runId ?? runId;
        return launch(chosen, chosen !== runId);
      };
      const created: Open = { fingerprint, clients: 0, ticket: Promise.resolve().then(begin) };
      this.open.set(fingerprint, twins.add(created));
      const forget = () => this.forget(created);
      const end = (result: Result) => {
        // A repeat goes to the record of a named run, and of a cancelled one, which it resumes.
        if (isNamed || (created.receipt && !result.ok && result.error.code === "CANCELLED")) forget();
      };
      created.ticket.then(({ result }) => result.then(end), forget);
      run = created;
    }
    return this.attend(run, client, countsTries);
  }

  private async attend(run: Open, client: Client, keepsReceipt: boolean): Promise<Ticket> {
    run.clients++;
    clearTimeout(run.timer);
    const ticket = await run.ticket;
    void client.isAnswered.then((isAnswered) => {
      run.clients--;
      if (isAnswered) {
        this.forget(run);
        // The client may have timed out while the answer was on its way. One that counts its tries will say so.
        this.update(run, (held) => (keepsReceipt ? this.receipts.write(held, "answered") : this.receipts.delete(held)));
      } else if (run.clients === 0) {
        this.update(run, (held) => this.receipts.write(held, "left"));
        run.timer = setTimeout(() => {
          this.forget(run);
          ticket.cancel();
        }, this.reconnect).unref();
      }
    });
    if (run.timer) this.update(run, (held) => this.receipts.write(held, "waiting"));
    return { ...ticket, result: ticket.result.finally(noticeDisconnects) };
  }

  private async takeReceipt(fingerprint: string, runId: string, isSureRepeat: boolean): Promise<Receipt | undefined> {
    await this.writes.get(fingerprint);
    return this.receipts.take(fingerprint, runId, isSureRepeat).catch((error) => {
      this.app.log.error({ err: error }, "could not store a request's receipt");
      throw new ConclaveError("UNAVAILABLE", "the store failed; the server's log says why");
    });
  }

  private update(run: Open, change: (held: Receipt) => Promise<Receipt | undefined>): void {
    if (!run.receipt) return;
    const { fingerprint } = run;
    const writing: Promise<unknown> = Promise.resolve(this.writes.get(fingerprint))
      .then(async () => {
        run.receipt &&= await change(run.receipt);
      })
      .catch((error) => this.app.log.debug({ err: error }, "could not update a request's receipt"))
      .finally(() => this.writes.get(fingerprint) === writing && this.writes.delete(fingerprint));
    this.writes.set(fingerprint, writing);
  }

  private forget(run: Open): void {
    const twins = this.open.get(run.fingerprint);
    if (twins?.delete(run) && twins.size === 0) this.open.delete(run.fingerprint);
  }
}

/** A busy server may not yet have read that a client has left. Two turns of the loop hold a whole poll of the sockets. */
export async function noticeDisconnects(): Promise<void> {
  await setImmediate();
  await setImmediate();
}

function fingerprintOf(input: unknown, order: RunOptions, { origin, ignored }: Client): string {
  const { agent, runId, conversation, user, history } = order;
  const sender = runId ?? [user ?? origin, ignored];
  try {
    return hash("sha256", JSON.stringify([agent, input, conversation, user, history, sender]), "base64url");
  } catch {
    // It is nested too deeply to be written, which its run will refuse.
    return randomUUID();
  }
}
