import { setImmediate as nextTurn } from "node:timers/promises";
import type { Store } from "../../protocol/plugin/store.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Logger } from "../log.js";
import { pruneIndex } from "./index-blocks.js";
import { expireMessages } from "./listings.js";
import { asRun, BATCHES, indexesOf, PAUSED, RUNS, type RunRecord, scan } from "./records.js";
import type { Tasks } from "./tasks.js";
import { unfinishedOf } from "./unfinished/marks.js";
import { sweepPieces } from "./values/sweep.js";
import { expireDecisions } from "./waits/erased.js";
import { Ledger } from "./waits/ledger.js";

const SWEEP_EVERY = 3_600_000;
/** One page is deleted even while closing, so that a store that only short commands use still shrinks. */
const PAGE = 100;

/** What leads to the rest goes last: if this is cut short, the run is still there to be deleted again. */
export async function deleteRun(
  store: Store,
  { id, ...subject }: Pick<RunRecord, "id" | "user" | "conversation">,
): Promise<void> {
  await new Ledger(async () => store).unlistAll(id);
  await Promise.all([store.clear(["run", id]), store.delete(PAUSED, id)]);
  if (subject.conversation !== undefined) await store.delete(unfinishedOf(subject), id);
  await sweepPieces(store, { id, ...subject });
  await Promise.all([RUNS, ...indexesOf(subject)].map((space) => store.delete(space, id)));
}

export interface RetentionDeps {
  config: ActiveConfig;
  store(): Promise<Store>;
  tasks: Tasks;
  log: Logger;
  isClosed(): boolean;
}

/** Deletes runs that ended longer ago than `retention`. One that is waiting to go on is kept. */
export class Retention {
  private nextSweep = 0;

  constructor(private readonly deps: RetentionDeps) {}

  /** One sweep at a time: the pause before the next is counted from its end. */
  sweepIfDue(): void {
    if (Date.now() < this.nextSweep) return;
    this.nextSweep = Number.POSITIVE_INFINITY;
    this.deps.tasks
      .track(this.sweep())
      .catch((error) => this.deps.log.warn({ err: error }, "could not delete old runs"))
      .finally(() => {
        this.nextSweep = Date.now() + Math.min(SWEEP_EVERY, this.deps.config.plan.config.retention);
      });
  }

  private async sweep(): Promise<void> {
    const store = await this.deps.store();
    const cutoff = Date.now() - this.deps.config.plan.config.retention;
    const expired: RunRecord[] = [];
    let swept = 0;
    // Many at once, so that they share commits and keep up with a busy host.
    const flush = () => Promise.all(expired.splice(0).map((record) => deleteRun(store, record)));
    // Records come in the order of their last write, so the first young one ends the search.
    for await (const stored of scan(store, RUNS, { limit: PAGE })) {
      const record = asRun(stored);
      const { status, startedAt, endedAt } = record;
      if ((endedAt ?? startedAt) > cutoff) break;
      swept = stored.revision;
      if (status === "done" || status === "failed" || status === "cancelled") expired.push(record);
      if (expired.length < PAGE) continue;
      await flush();
      if (this.deps.isClosed()) break;
      // The memory store never waits, so without this the sweep would hold the event loop.
      await nextTurn();
    }
    await flush();
    await pruneIndex(store, swept);
    await expireMessages(store, cutoff);
    await expireDecisions(store, cutoff);
    for await (const { key, value } of scan(store, BATCHES, { limit: PAGE })) {
      if ((value as { startedAt: number }).startedAt > cutoff) break;
      await store.delete(BATCHES, key);
    }
  }
}
