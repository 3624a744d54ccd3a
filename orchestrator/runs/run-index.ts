import { setImmediate as nextTurn } from "node:timers/promises";
import type { Store, Stored } from "../../protocol/plugin/store.js";
import type { Logger } from "../log.js";
import { advance, BLOCK_RUNS, type Block, PAGE, PartReader, readHead } from "./index-blocks.js";
import { LISTED_RUNS, readListing, shorterListing } from "./listings.js";
import { type Address, addressOf, readPostings } from "./postings.js";
import { RUNS, type RunRecord, type RunStatus, scan } from "./records.js";
import { groupsOf, type RunFilter } from "./run-filter.js";
import type { Tasks } from "./tasks.js";
import { count, DAY, type DayTotals, type Tallies, Totals } from "./totals.js";

export type TotalsOptions = Pick<RunFilter, "agents" | "since" | "until">;

/** An update ends by reading the runs that do not fill a block, and indexes none of them. So it is for several blocks. */
const UPDATE_EVERY = 4 * BLOCK_RUNS;

/** The statuses of the runs that the blocks' totals leave out. */
const NOT_DONE: RunStatus[] = ["queued", "running", "paused", "failed", "cancelled"];

/** A search's terms, as groups of which a run must have one each, and its times. */
type Query = { groups: string[][]; since?: number; until?: number };

export interface RunIndexDeps {
  store(): Promise<Store>;
  tasks: Tasks;
  log: Logger;
  isClosed(): boolean;
}

/**
 * Finds and counts runs. Recording a run writes nothing here: the index follows the records in the order of their
 * revisions, a block at a time, so it also covers what older versions wrote. An entry is the revision of a record,
 * and lapses when that record is rewritten or deleted.
 */
export class RunIndex {
  private unindexed = 0;
  private updating?: Promise<void>;

  constructor(private readonly deps: RunIndexDeps) {}

  noteRun(): void {
    if (++this.unindexed % UPDATE_EVERY === 0) void this.update(BLOCK_RUNS);
  }

  /**
   * Every record after the cursor `after` that passes the filter, newest first. Others may be among them. Each comes
   * with its own cursor as its `revision`.
   */
  async *candidates(filter: RunFilter, after?: number): AsyncGenerator<Stored> {
    const store = await this.deps.store();
    const { user, conversation, since, until } = filter;
    if (user === "" || conversation === "") return;
    if ((user ?? conversation) !== undefined) {
      const listing = await shorterListing(store, LISTED_RUNS, { user, conversation });
      return yield* readListing(store, LISTED_RUNS, listing, { after, newestFirst: true });
    }
    const indexed = yield* this.unindexedRecords(store, after, true);
    if (indexed) yield* search(store, indexed.head, { groups: groupsOf(filter), since, until }, indexed.before);
  }

  /** The totals of each day that has runs. `since` and `until` are widened to whole days. */
  async totals({ agents, since = 0, until = Infinity }: TotalsOptions = {}): Promise<DayTotals[]> {
    const store = await this.deps.store();
    const range = { since: Math.floor(since / DAY) * DAY, until: Math.ceil(until / DAY) * DAY };
    const totals = new Totals((day, agent) => day >= range.since && day < until && (agents?.includes(agent) ?? true));
    const fromRecords: Tallies = {};
    // A head that moved during the scan would count some runs twice, so the index catches up first.
    await this.update(BLOCK_RUNS);
    const latest = this.unindexedRecords(store, undefined, false);
    let step = await latest.next();
    for (; !step.done; step = await latest.next()) count(fromRecords, step.value.value as RunRecord);
    if (step.value) {
      const { head } = step.value;
      const query = { groups: [NOT_DONE.map((status) => `status=${status}`)], ...range };
      for await (const { value } of search(store, head, query, Infinity)) count(fromRecords, value as RunRecord);
      const parts = new PartReader(store, "totals", head);
      for (let part = await parts.seek(Infinity); part; part = await parts.seek(part.from - 1)) {
        totals.add(part.value as Tallies);
      }
    }
    totals.add(fromRecords);
    return totals.byDay();
  }

  /** Gives the records that the index has not reached, and then its head, if this store can have an index. */
  private async *unindexedRecords(
    store: Store,
    after: number | undefined,
    mayWait: boolean,
  ): AsyncGenerator<Stored, { head: Block; before: number } | undefined> {
    if (!(await isOrdered(store))) return void (yield* scan(store, RUNS, { after, newestFirst: true, limit: 100 }));
    let head = (await readHead(store)).block;
    let [before, scanned] = [after ?? Infinity, 0];
    for await (const stored of scan(store, RUNS, { after, newestFirst: true, limit: PAGE })) {
      if (stored.revision <= head.through) break;
      yield stored;
      before = stored.revision;
      if (++scanned === PAGE) void this.update(PAGE);
      if (scanned !== 2 * BLOCK_RUNS || !mayWait) continue;
      // The index is far behind, as after an upgrade. Building it costs about as much as scanning once.
      await this.update(PAGE);
      head = (await readHead(store)).block;
    }
    return { head, before };
  }

  /** Indexes new records while there are at least `least`. If it fails, as on a full disk, searches scan the rest. */
  private update(least: number): Promise<void> {
    this.updating ??= this.deps.tasks
      .track(this.catchUp(least))
      .catch((error) => this.deps.log.warn({ err: error }, "could not index runs"))
      .finally(() => {
        this.updating = undefined;
      });
    return this.updating;
  }

  private async catchUp(least: number): Promise<void> {
    const store = await this.deps.store();
    if (!(await isOrdered(store))) return;
    while (!this.deps.isClosed() && (await advance(store, least))) await nextTurn();
  }
}

/** A store in a worker is reached through a proxy that has every method, and fails for one that the store lacks. */
async function isOrdered(store: Store): Promise<boolean> {
  return (await store.isOrdered?.().catch(() => false)) ?? false;
}

/** The indexed records below the revision `before` that may pass the query, newest first. */
async function* search(store: Store, head: Block, query: Query, before: number): AsyncGenerator<Stored> {
  const { since = -Infinity, until = Infinity } = query;
  const readers = new Map<string, PartReader>();
  const reader = (name: string): PartReader => {
    if (!readers.has(name)) readers.set(name, new PartReader(store, name, head));
    return readers.get(name) as PartReader;
  };
  const groups = query.groups.map((terms) => terms.map(addressOf));
  const transient = groups.flat().filter(({ isTransient }) => isTransient);
  const runsAt = async ({ part, tag }: Address, from: number): Promise<bigint> => {
    const found = await reader(part).seek(from);
    return found?.from === from ? readPostings(found.value as string, tag) : 0n;
  };
  const passing = async (from: number): Promise<bigint> => {
    let runs = BigInt.asUintN(BLOCK_RUNS, -1n);
    for (const group of groups) {
      let any = 0n;
      for (const address of group) any |= await runsAt(address, from);
      runs &= any;
      if (!runs) break;
    }
    return runs;
  };

  const spans = reader("span");
  for (let span = await spans.seek(before); span; span = await spans.seek(span.from - 1)) {
    const [first, last] = span.value as [number, number];
    const runs = last < since || first >= until ? 0n : await passing(span.from);
    if (!runs) continue;
    const revisions = ((await reader("revisions").get(span.from)) ?? []) as number[];
    const among = (bitmap: bigint) => {
      const bits = bitmap.toString(2);
      return revisions.filter((_, n) => bits.at(-1 - n) === "1");
    };
    const wanted = among(runs).filter((revision) => revision < before);
    const lapsed = new Set(wanted);
    for await (const stored of readRecords(store, wanted.reverse())) {
      lapsed.delete(stored.revision);
      yield stored;
    }
    for (const address of transient) {
      const entries = among(await runsAt(address, span.from));
      if (entries.length > 0 && entries.every((revision) => lapsed.has(revision))) reader(address.part).drop(span.from);
    }
  }
}

/** Gives the records that still have these revisions. */
async function* readRecords(store: Store, revisions: number[]): AsyncGenerator<Stored> {
  for (let size = 4; revisions.length; size = Math.min(2 * size, PAGE)) {
    const batch = revisions.splice(0, size);
    const pages = await Promise.all(batch.map((revision) => store.list(RUNS, { after: revision - 1, limit: 1 })));
    for (const [at, [stored]] of pages.entries()) if (stored && stored.revision === batch[at]) yield stored;
  }
}
