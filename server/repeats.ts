import { hash, randomUUID } from "node:crypto";
import type { Conclave, RunOptions } from "../index.js";
import { newRunId } from "../protocol/call/run-id.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import { sharedTurn } from "../protocol/util/turns.js";
import type { Caller } from "./identity/caller.js";
import { type Receipt, Receipts } from "./receipts.js";

export const DEFAULT_RECONNECT = 30_000;

/** A run that this server is working on. `result` never rejects. */
export type ActiveRun = { runId: string; result: Promise<Result>; cancel(): void };

/** What a protocol's adapter knows about the sender of one request. */
export interface Client {
  caller: Caller;
  /** Resolves when the exchange is over: true if the whole answer was sent, false if the client left first. */
  isAnswered: Promise<boolean>;
  /** A value, such as the address, that tells apart clients that name no user. */
  origin?: unknown;
  /** The parts of the request that the run does not see. They may still tell two customers apart. */
  ignored?: unknown;
  /** Set if the client says whether this is its first try. */
  isRetry?: boolean;
  /** Receives a promise that settles when the run no longer keeps the request's body in memory. */
  hold?(until: Promise<unknown>): void;
}

/** Starts the run with this id. `isRepeat` says that the id is that of an earlier, recorded run. */
type Launch = (runId: string, isRepeat: boolean) => ActiveRun;

/** A run whose answer no client has received yet. */
type UnansweredRun = {
  fingerprint: string;
  active: Promise<ActiveRun>;
  clients: number;
  receipt?: Receipt;
  timer?: NodeJS.Timeout;
};

/**
 * Connects a repeated request to the run that the first request started. An identical request is a repeat only if the
 * first is still unanswered. So a run outlives its client for `reconnect` milliseconds, and is forgotten once a client
 * has its answer.
 */
export class Repeats {
  private readonly open = new Map<string, Set<UnansweredRun>>();
  /** The latest write of each receipt, which the next must wait for. */
  private readonly writes = new Map<string, Promise<unknown>>();
  private readonly receipts: Receipts;

  constructor(
    private readonly app: Conclave,
    private readonly reconnect = DEFAULT_RECONNECT,
  ) {
    this.receipts = new Receipts(app);
  }

  /** Returns the run that this request repeats, or else starts a new one. */
  async joinOrStart(input: unknown, requested: RunOptions, client: Client, launch: Launch): Promise<ActiveRun> {
    const fingerprint = fingerprintOf(input, requested, client);
    const isNamed = requested.runId !== undefined;
    // Different people may send the same text at once. A request is certainly a repeat only if it names a user and its
    // client marks it as a retry.
    const countsTries = !isNamed && requested.user !== undefined && client.isRetry !== undefined;
    const isSureRepeat = countsTries && client.isRetry === true;
    if (this.open.has(fingerprint)) await noticeDisconnects();
    const identical = this.open.get(fingerprint) ?? new Set<UnansweredRun>();
    let run = [...identical].findLast(({ clients }) => clients === 0 || isSureRepeat);
    if (!run) {
      // A named run needs no receipt, and identical requests that overlap share one.
      const needsReceipt = !isNamed && this.app.records && identical.size === 0;
      const begin = async (): Promise<ActiveRun> => {
        const runId = requested.runId ?? newRunId();
        if (needsReceipt) created.receipt = await this.takeReceipt(fingerprint, runId, isSureRepeat);
        const chosen = created.receipt?.runId ?? runId;
        return launch(chosen, chosen !== runId);
      };
      const created: UnansweredRun = { fingerprint, clients: 0, active: Promise.resolve().then(begin) };
      this.open.set(fingerprint, identical.add(created));
      const forget = () => this.forget(created);
      const end = (result: Result) => {
        // A repeat of a named or cancelled run is served from the run's record, which resumes a cancelled run.
        if (isNamed || (created.receipt && !result.ok && result.error.code === "CANCELLED")) forget();
      };
      created.active.then(({ result }) => result.then(end), forget);
      run = created;
    }
    return this.addClient(run, client, countsTries);
  }

  private async addClient(run: UnansweredRun, client: Client, keepsReceipt: boolean): Promise<ActiveRun> {
    run.clients++;
    clearTimeout(run.timer);
    const active = await run.active;
    void client.isAnswered.then((isAnswered) => {
      run.clients--;
      if (isAnswered) {
        this.forget(run);
        // The client may have timed out while the answer was on its way. A client that counts its tries will say so.
        this.update(run, (held) => (keepsReceipt ? this.receipts.write(held, "answered") : this.receipts.delete(held)));
      } else if (run.clients === 0) {
        this.update(run, (held) => this.receipts.write(held, "left"));
        run.timer = setTimeout(() => {
          this.forget(run);
          active.cancel();
        }, this.reconnect).unref();
      }
    });
    if (run.timer) this.update(run, (held) => this.receipts.write(held, "waiting"));
    return { ...active, result: active.result.finally(noticeDisconnects) };
  }

  private async takeReceipt(fingerprint: string, runId: string, isSureRepeat: boolean): Promise<Receipt | undefined> {
    await this.writes.get(fingerprint);
    return this.receipts.take(fingerprint, runId, isSureRepeat).catch((error) => {
      this.app.log.error({ err: error }, "could not store a request's receipt");
      throw new ConclaveError("UNAVAILABLE", "the store failed; the server's log says why");
    });
  }

  private update(run: UnansweredRun, change: (held: Receipt) => Promise<Receipt | undefined>): void {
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

  private forget(run: UnansweredRun): void {
    const identical = this.open.get(run.fingerprint);
    if (identical?.delete(run) && identical.size === 0) this.open.delete(run.fingerprint);
  }
}

/** Waits until pending disconnects have been read. Two turns of the event loop include a full poll of the sockets. */
export function noticeDisconnects(): Promise<void> {
  return sharedTurn().then(sharedTurn);
}

function fingerprintOf(input: unknown, requested: RunOptions, { caller, origin, ignored }: Client): string {
  const { agent, runId, conversation, user, history } = requested;
  const sender = runId ?? [user ?? origin, ignored];
  try {
    return hash(
      "sha256",
      JSON.stringify([agent, input, conversation, user, history, sender, caller.role]),
      "base64url",
    );
  } catch {
    // The input is nested too deeply to serialise, so its run will refuse it.
    return randomUUID();
  }
}
