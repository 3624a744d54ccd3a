import { setTimeout as sleep } from "node:timers/promises";
import type { Conclave, RunRecord } from "../index.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Space, Store } from "../protocol/plugin/store.js";
import { askingRun, findRun } from "./recorded.js";

const REQUESTS: Space = ["requests"];
/** A receipt is kept long enough for a server to restart. */
const LIFETIME = 300_000;
/** How soon after its answer was sent a client that had timed out sends its request again. */
const BACKOFF = 15_000;
/** The time that a live server gets, after a run ends, to record that its client has the answer. */
const SETTLE = 1000;
const PAGE = 500;

export type ReceiptState = "waiting" | "left" | "answered";
/** `attempt` is the last of the run's attempts that the client can be waiting for. */
type Stored = { runId: string; attempt: number; state: ReceiptState; at: number };

/** The states of an earlier, identical request in which a new one is its repeat. */
export type Joinable = Record<ReceiptState, boolean>;

export type EarlierRun = Pick<RunRecord, "id" | "attempts">;

/** This server's hold on a stored receipt. */
export type Receipt = { fingerprint: string; runId: string; attempt: number; revision: number };

/**
 * Notes in the store which recorded run a request without a key has started, until its client has the answer. A repeat
 * then finds that run after a crash, or on another server. A receipt holds a hash and a run id, and nothing of the request.
 */
export class Receipts {
  private nextSweep = 0;

  constructor(private readonly app: Conclave) {}

  /**
   * Gives a receipt for the earlier run if that is joinable, or else for the request's `own`. It gives none if a client of
   * another server is waiting on the same request, and this one may not join it.
   */
  async take(fingerprint: string, own: EarlierRun, joinable: Joinable): Promise<Receipt | undefined> {
    try {
      const store = await this.app.store();
      this.sweepIfDue();
      let otherwise = own;
      for (let receipt: Receipt = { fingerprint, runId: own.id, attempt: own.attempts + 1, revision: 0 }; ; ) {
        const revision = await put(store, receipt, "waiting");
        if (revision !== null) return { ...receipt, revision };
        const found = await store.get(REQUESTS, fingerprint);
        const earlier = found && (await this.examine(found.value as Stored, joinable));
        if (earlier?.state === "waiting" && !joinable.waiting) return undefined;
        // The request is a repeat even if the first is answered before the next write.
        if (earlier?.state === "waiting") otherwise = earlier.record;
        const run = earlier && joinable[earlier.state] ? earlier.record : otherwise;
        receipt = { fingerprint, runId: run.id, attempt: run.attempts + 1, revision: found?.revision ?? 0 };
      }
    } catch (error) {
      this.app.log.error({ err: error }, "could not store a request's receipt");
      throw new ConclaveError("UNAVAILABLE", "the store failed; the server's log says why");
    }
  }

  /** Gives undefined if another server has taken the receipt since. */
  async write(receipt: Receipt, state: ReceiptState): Promise<Receipt | undefined> {
    const revision = await put(await this.app.store(), receipt, state);
    return revision === null ? undefined : { ...receipt, revision };
  }

  /** Whether no other server has taken the receipt since. */
  async isHeld({ fingerprint, revision }: Receipt): Promise<boolean> {
    return (await (await this.app.store()).get(REQUESTS, fingerprint))?.revision === revision;
  }

  async delete({ fingerprint, revision }: Pick<Receipt, "fingerprint" | "revision">): Promise<undefined> {
    await (await this.app.store()).delete(REQUESTS, fingerprint, { ifRevision: revision });
  }

  /** A server that died could not write `left`, so the run's record tells. Undefined means that there is no run to meet. */
  private async examine(
    { runId, attempt, state, at }: Stored,
    joinable: Joinable,
  ): Promise<{ record: EarlierRun; state: ReceiptState } | undefined> {
    if (Date.now() - at >= (state === "answered" ? BACKOFF : LIFETIME)) return undefined;
    const record = await findRun(this.app, runId);
    // A run has no record while it waits for its turn. Under one id, only one of the two servers will start it.
    if (!record) return joinable[state] ? { record: { id: runId, attempts: 0 }, state } : undefined;
    if (state !== "waiting" || (record.status === "running" && record.attempts <= attempt)) return { record, state };
    // An answer's own record ends at once, while its client waits for the run that asked.
    const { endedAt = 0 } = await askingRun(this.app, record);
    const isAnswering = record.answers && !record.answers.problem && endedAt <= record.startedAt;
    if (isAnswering && joinable.waiting) return { record, state };
    await sleep(Math.min(SETTLE, Math.max(0, Math.max(endedAt, record.endedAt ?? 0) + SETTLE - Date.now())));
    return { record, state: "left" };
  }

  private sweepIfDue(): void {
    if (Date.now() < this.nextSweep) return;
    this.nextSweep = Date.now() + LIFETIME;
    this.sweep().catch((error) => this.app.log.debug({ err: error }, "could not delete old receipts"));
  }

  private async sweep(): Promise<void> {
    const store = await this.app.store();
    const cutoff = Date.now() - LIFETIME;
    for (;;) {
      const page = await store.list(REQUESTS, { limit: PAGE });
      const old = page.filter(({ value }) => (value as Stored).at < cutoff);
      await Promise.all(old.map(({ key, revision }) => this.delete({ fingerprint: key, revision })));
      if (old.length < PAGE) return;
    }
  }
}

function put(
  store: Store,
  { fingerprint, runId, attempt, revision }: Receipt,
  state: ReceiptState,
): Promise<number | null> {
  const stored: Stored = { runId, attempt, state, at: Date.now() };
  return store.put(REQUESTS, fingerprint, stored, { ifRevision: revision });
}
