import { setImmediate as nextTurn } from "node:timers/promises";
import type { Space, Store, Stored } from "../../protocol/plugin/store.js";
import { digest } from "../dispatch/journal/keys.js";
import type { Logger } from "../log.js";
import { RUNS, type RunRecord, scan } from "./records.js";
import type { Tasks } from "./tasks.js";

/** What runs can be found by. */
const KEYS = {
  status: (run: RunRecord) => run.status,
  agent: (run: RunRecord) => run.agent,
} satisfies Record<string, (run: RunRecord) => string | undefined>;

type Key = keyof typeof KEYS;

/** A search uses the first index whose keys it names, so the most selective come first. */
const INDEXES: Key[][] = [["status", "agent"], ["status"], ["agent"]];

/** For each key, the values of which a run must have one. */
export type RunFilter = Partial<Record<Key, string[]>>;

/** The runs whose revision is in (`from`, `through`]: for each list, their revisions, newest first. */
type Block = { from: number; through: number; lists: Record<string, number[]> };

/** Named after the indexes, so that a version with others builds its own from the start. */
const ROOT: Space = ["run-index", digest(JSON.stringify(INDEXES))];
/** Names the lists of each block, so that they can be pruned. */
const BLOCKS: Space = [...ROOT, "blocks"];
/** Holds one segment for each block that has runs of this list. */
const segmentsOf = (list: string): Space => [...ROOT, "lists", list];

const BLOCK_RUNS = 512;
/** Records that are read at once. Each may hold a large input. */
const PAGE = 32;

/** Hashed, so that the index holds nothing that would have to be forgotten. */
const listName = (keys: Key[], values: (string | undefined)[]): string => digest(JSON.stringify([keys, values]));

function listsFor(filter: RunFilter): string[] | undefined {
  const keys = INDEXES.find((index) => index.every((key) => filter[key]));
  if (!keys) return undefined;
  let combinations: string[][] = [[]];
  for (const key of keys) {
    combinations = combinations.flatMap((values) => [...new Set(filter[key])].map((value) => [...values, value]));
  }
  return combinations.map((values) => listName(keys, values));
}

export interface RunIndexDeps {
  store(): Promise<Store>;
  tasks: Tasks;
  log: Logger;
  isClosed(): boolean;
}

/**
 * Finds runs by their keys. Recording a run writes nothing here: the index follows the records in the order of their
 * revisions, a block at a time, so it also covers what older versions wrote. An entry is the revision of a record,
 * and lapses when that record is rewritten or deleted.
 */
export class RunIndex {
  private unindexed = 0;
  private updating?: Promise<void>;

  constructor(private readonly deps: RunIndexDeps) {}

  noteRun(): void {
    if (++this.unindexed % BLOCK_RUNS === 0) void this.update(BLOCK_RUNS);
  }

  /** Every record below the revision `after` that passes the filter, newest first. Others may be among them. */
  async *candidates(filter: RunFilter, after: number | undefined, limit: number): AsyncGenerator<Stored> {
    const store = await this.deps.store();
    const lists = listsFor(filter);
    if (!lists || !(await isOrdered(store))) return yield* scan(store, RUNS, { after, newestFirst: true, limit });

    let { block } = await readHead(store);
    let [before, scanned] = [after ?? Infinity, 0];
    for await (const stored of scan(store, RUNS, { after, newestFirst: true, limit: PAGE })) {
      if (stored.revision <= block.through) break;
      yield stored;
      before = stored.revision;
      if (++scanned === PAGE) void this.update(PAGE);
      if (scanned !== 2 * BLOCK_RUNS) continue;
      // The index is far behind, as after an upgrade. Building it costs about as much as scanning once.
      await this.update(PAGE);
      ({ block } = await readHead(store));
    }
    yield* merge(lists.map((list) => readList(store, list, block, before)));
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
    while (!this.deps.isClosed()) {
      const head = await readHead(store);
      const block = await nextBlock(store, head.block.through, least);
      if (!block) return;
      // Whichever process replaces the head files it first, so a kill between the two writes loses nothing.
      if (head.revision) await fileBlock(store, head.block);
      await store.put(ROOT, "head", block, { ifRevision: head.revision });
      await nextTurn();
    }
  }
}

/** Drops the blocks up to the revision `through` whose runs have all been deleted or rewritten. */
export async function pruneIndex(store: Store, through: number): Promise<void> {
  for await (const { key, value } of scan(store, BLOCKS, { limit: PAGE })) {
    const block = value as { through: number; lists: string[] };
    if (block.through > through) return;
    const [first] = await store.list(RUNS, { after: Number(key), limit: 1 });
    if (first && first.revision <= block.through) continue;
    await Promise.all(block.lists.map((list) => store.delete(segmentsOf(list), key)));
    await store.delete(BLOCKS, key);
  }
}

/** A store in a worker is reached through a proxy that has every method, and fails for one that the store lacks. */
async function isOrdered(store: Store): Promise<boolean> {
  return (await store.isOrdered?.().catch(() => false)) ?? false;
}

/** The newest block. It is read from here until the next one takes its place. */
async function readHead(store: Store): Promise<{ block: Block; revision: number }> {
  const stored = await store.get(ROOT, "head");
  return { block: (stored?.value as Block) ?? { from: 0, through: 0, lists: {} }, revision: stored?.revision ?? 0 };
}

async function nextBlock(store: Store, from: number, least: number): Promise<Block | undefined> {
  const groups = new Map<string, { run: RunRecord; revisions: number[] }>();
  let [through, count] = [from, 0];
  // Runs are first grouped by all their keys, so that a list's name is hashed once for each group.
  for await (const { value, revision } of scan(store, RUNS, { after: from, limit: PAGE })) {
    const run = value as RunRecord;
    const name = JSON.stringify(Object.values(KEYS).map((read) => read(run)));
    if (!groups.get(name)?.revisions.push(revision)) groups.set(name, { run, revisions: [revision] });
    through = revision;
    if (++count === BLOCK_RUNS) break;
  }
  if (count < least) return undefined;

  const lists: Block["lists"] = {};
  for (const { run, revisions } of groups.values()) {
    for (const keys of INDEXES) {
      const values = keys.map((key) => KEYS[key](run));
      if (values.some((value) => value === undefined)) continue;
      const list = listName(keys, values);
      lists[list] = revisions.concat(lists[list] ?? []);
    }
  }
  for (const revisions of Object.values(lists)) revisions.sort((a, b) => b - a);
  return { from, through, lists };
}

/** Writes only what is absent, so segments stay in order when several processes file the same block. */
async function fileBlock(store: Store, { from, through, lists }: Block): Promise<void> {
  const [key, ifAbsent] = [String(from), { ifRevision: 0 }];
  await Promise.all([
    store.put(BLOCKS, key, { through, lists: Object.keys(lists) }, ifAbsent),
    ...Object.entries(lists).map(([list, revisions]) => store.put(segmentsOf(list), key, revisions, ifAbsent)),
  ]);
}

/** The records of one list below the revision `before`, newest first. */
async function* readList(store: Store, list: string, head: Block, before: number): AsyncGenerator<Stored> {
  yield* readSegment(store, head.lists[list] ?? [], before);
  for await (const { key, value } of scan(store, segmentsOf(list), { newestFirst: true, limit: 8 })) {
    if (Number(key) >= head.from) continue;
    const revisions = value as number[];
    const hasAny = yield* readSegment(store, revisions, before);
    // The runs of a passing status, such as `queued`, all lapse. Nothing waits for this, as it only saves time later.
    if (!hasAny && revisions.every((at) => at < before)) store.delete(segmentsOf(list), key).catch(() => {});
  }
}

/** Gives the records that still have these revisions, and then says whether there were any. */
async function* readSegment(store: Store, revisions: number[], before: number): AsyncGenerator<Stored, boolean> {
  const wanted = revisions.filter((revision) => revision < before);
  let hasAny = false;
  for (let size = 4; wanted.length; size = Math.min(2 * size, PAGE)) {
    const batch = wanted.splice(0, size);
    const pages = await Promise.all(batch.map((revision) => store.list(RUNS, { after: revision - 1, limit: 1 })));
    for (const [at, [stored]] of pages.entries()) {
      if (!stored || stored.revision !== batch[at]) continue;
      hasAny = true;
      yield stored;
    }
  }
  return hasAny;
}

async function* merge(lists: AsyncGenerator<Stored>[]): AsyncGenerator<Stored> {
  const take = async (list: AsyncGenerator<Stored>) => {
    const { done, value } = await list.next();
    return done ? [] : [{ list, stored: value }];
  };
  const heads = (await Promise.all(lists.map(take))).flat();
  for (;;) {
    const newest = heads.sort((a, b) => a.stored.revision - b.stored.revision).pop();
    if (!newest) return;
    yield newest.stored;
    heads.push(...(await take(newest.list)));
  }
}
