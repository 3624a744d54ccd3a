import { hash, randomUUID } from "node:crypto";
import type { Conclave, RunOptions } from "../index.js";
import { CUT_OFF_BY_RELOAD } from "../protocol/call/cancellation.js";
import { newRunId } from "../protocol/call/run-id.js";
import type { ErrorData } from "../protocol/errors.js";
import type { Result } from "../protocol/plugin/context.js";
import { afterPoll } from "../protocol/util/turns.js";
import type { Caller } from "./identity/caller.js";
import { type EarlierRun, type Joinable, type Receipt, type ReceiptState, Receipts } from "./receipts.js";
import { findRun } from "./recorded.js";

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
  active?: Promise<ActiveRun>;
  clients: number;
  receipt?: Receipt;
  /** It stays true after the receipt has been lost to another server. */
  hasReceipt?: boolean;
  timer?: NodeJS.Timeout;
  /** A deploy kept the run from its end, so the error that its client gets is no answer. */
  isCutOff?: boolean;
};

/**
 * Connects a repeated request to the run that the first request started. An identical request is a repeat only if the
 * first is still unanswered. So a run outlives its client for `reconnect` milliseconds, and is forgotten once a client
 * has its answer.
 */
export class Repeats {
  private readonly open = new Map<string, UnansweredRun[]>();
  /** The latest write of each receipt, which the next must wait for. */
  private readonly writes = new Map<string, Promise<void>>();
  private readonly receipts: Receipts;

  constructor(
    private readonly app: Conclave,
    private readonly closing: AbortSignal,
    private readonly reconnect = DEFAULT_RECONNECT,
  ) {
    this.receipts = new Receipts(app);
  }

  /** Returns the run that this request repeats, or else starts a new one. */
  async joinOrStart(input: unknown, requested: RunOptions, client: Client, launch: Launch): Promise<ActiveRun> {
    const fingerprint = fingerprintOf(input, requested, client);
    const isNamed = requested.runId !== undefined;
    // A request is certainly a repeat if it names a user and its client marks it as a retry.
    const countsTries = !isNamed && requested.user !== undefined && client.isRetry !== undefined;
    const isSureRepeat = countsTries && client.isRetry === true;
    // Different people may send the same text at once, but a signed-in customer who does so has clicked twice.
    const isOnePerson = !isNamed && client.caller.role === "customer";
    const joinable: Joinable = { left: true, waiting: isSureRepeat || isOnePerson, answered: isSureRepeat };
    if (this.open.has(fingerprint)) {
      await afterPoll();
      const left = this.open.get(fingerprint)?.find(({ clients, hasReceipt }) => clients === 0 && hasReceipt);
      // The other server may have given the answer, and then this is a new message. The stored receipt tells.
      if (left && (await this.isTakenOver(left))) this.forget(left);
    }
    const run =
      this.open.get(fingerprint)?.findLast(({ clients }) => clients === 0 || joinable.waiting) ??
      this.start(fingerprint, requested.runId, joinable, launch);
    run.clients++;
    clearTimeout(run.timer);
    const active = await (run.active as Promise<ActiveRun>);
    void client.isAnswered.then((isAnswered) => this.removeClient(run, active, isAnswered, countsTries));
    if (run.timer) this.update(run, "waiting");
    return { runId: active.runId, cancel: active.cancel, result: this.answer(run, active, isNamed) };
  }

  /** Lets a repeat of a request find the paused run that `launch` goes on with, should this client leave first. */
  async goOn(
    input: unknown,
    requested: RunOptions,
    client: Client,
    paused: EarlierRun,
    launch: () => ActiveRun,
  ): Promise<Result> {
    const joinable: Joinable = { left: false, waiting: false, answered: false };
    // The question has had its answer, so the run is not cancelled when its client stays away.
    const keep = () => ({ ...launch(), cancel() {} });
    const run = this.start(fingerprintOf(input, requested, client), undefined, joinable, keep, paused);
    run.clients++;
    const active = await (run.active as Promise<ActiveRun>);
    void client.isAnswered.then((isAnswered) => this.removeClient(run, active, isAnswered, false));
    return this.answer(run, active, false);
  }

  private start(
    fingerprint: string,
    named: string | undefined,
    joinable: Joinable,
    launch: Launch,
    paused?: EarlierRun,
  ): UnansweredRun {
    const identical = this.open.get(fingerprint) ?? [];
    // A named run needs no receipt, and identical requests that overlap share one.
    const needsReceipt = named === undefined && this.app.records && identical.length === 0;
    const run: UnansweredRun = { fingerprint, clients: 0, active: undefined, receipt: undefined, timer: undefined };
    const begin = async (): Promise<ActiveRun> => {
      const own = paused ?? { id: named ?? newRunId(), attempts: 0 };
      try {
        const writing = needsReceipt && this.writes.get(fingerprint);
        if (writing) await writing;
        if (needsReceipt) run.receipt = await this.receipts.take(fingerprint, own, joinable);
        run.hasReceipt = run.receipt !== undefined;
        const chosen = run.receipt?.runId ?? own.id;
        return launch(chosen, chosen !== own.id);
      } catch (error) {
        this.forget(run);
        throw error;
      }
    };
    identical.push(run);
    this.open.set(fingerprint, identical);
    run.active = begin();
    return run;
  }

  /** Holds the Result back until a client that has just left is known to be gone. */
  private async answer(run: UnansweredRun, active: ActiveRun, isNamed: boolean): Promise<Result> {
    const result = await active.result;
    run.isCutOff = !result.ok && this.isFromDeploy(result.error, run);
    // A repeat of a named or cancelled run is served from the run's record, which resumes a cancelled run.
    if (isNamed || (run.receipt && !result.ok && result.error.code === "CANCELLED")) this.forget(run);
    await afterPoll();
    return result;
  }

  private isFromDeploy({ code, message }: ErrorData, { receipt }: UnansweredRun): boolean {
    if (this.closing.aborted) return code !== "PAUSED";
    // A repeat gets CONFLICT if its run's definition has changed.
    return message === CUT_OFF_BY_RELOAD || (code === "CONFLICT" && receipt !== undefined && receipt.attempt > 1);
  }

  private removeClient(run: UnansweredRun, active: ActiveRun, isAnswered: boolean, countsTries: boolean): void {
    run.clients--;
    if (isAnswered) {
      this.forget(run);
      // The client may have timed out while the answer was on its way. A client that counts its tries will say so.
      this.update(run, run.isCutOff ? "left" : countsTries ? "answered" : undefined);
    } else if (run.clients === 0) {
      this.update(run, "left");
      run.timer = setTimeout(() => void this.abandon(run, active), this.reconnect).unref();
    }
  }

  /** Cancels a run that its client has not come back for, unless it came to another server or had answered a question. */
  private async abandon(run: UnansweredRun, active: ActiveRun): Promise<void> {
    const record = this.app.records ? await findRun(this.app, active.runId).catch(() => undefined) : undefined;
    // A question is answered only once, so no repeat could go on with a run that was cancelled after that.
    const isWanted = record?.answers !== undefined || (await this.isTakenOver(run));
    if (run.clients > 0) return;
    this.forget(run);
    if (!isWanted) active.cancel();
  }

  /** Whether a repeat of the run's request has reached another server. */
  private async isTakenOver(run: UnansweredRun): Promise<boolean> {
    if (!run.hasReceipt) return false;
    await this.writes.get(run.fingerprint);
    return !run.receipt || !(await this.receipts.isHeld(run.receipt).catch(() => true));
  }

  /** Gives the run's receipt this state, or with none deletes it. */
  private update(run: UnansweredRun, state?: ReceiptState): void {
    if (!run.receipt) return;
    const { fingerprint } = run;
    const write = async (earlier: Promise<void> | undefined) => {
      try {
        if (earlier) await earlier;
        run.receipt &&= await (state ? this.receipts.write(run.receipt, state) : this.receipts.delete(run.receipt));
      } catch (error) {
        this.app.log.debug({ err: error }, "could not update a request's receipt");
      }
      if (this.writes.get(fingerprint) === writing) this.writes.delete(fingerprint);
    };
    const writing: Promise<void> = write(this.writes.get(fingerprint));
    this.writes.set(fingerprint, writing);
  }

  private forget(run: UnansweredRun): void {
    const identical = this.open.get(run.fingerprint);
    if (!identical?.includes(run)) return;
    // The array is emptied, since V8 holds on to what has left a long-lived Map until a full collection.
    identical.splice(identical.indexOf(run), 1);
    if (identical.length === 0) this.open.delete(run.fingerprint);
  }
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
