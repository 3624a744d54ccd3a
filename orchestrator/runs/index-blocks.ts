import type { Json } from "../../protocol/json.js";
import type { Space, Store, Stored } from "../../protocol/plugin/store.js";
import { Postings } from "./postings.js";
import { RUNS, type RunRecord, scan } from "./records.js";
import { termsOf } from "./run-filter.js";
import { count, type Tallies } from "./totals.js";

/** The runs whose revision is in (`from`, `through`]. Each part is stored apart, so a search reads only what it needs. */
export type Block = { from: number; through: number; size: number; parts: Record<string, Json> };

/** The number is that of the layout. A version with another builds its own index from the start. */
const ROOT: Space = ["run-index", "3"];
/** Names the parts of each block, so that they can be pruned. */
const BLOCKS: Space = [...ROOT, "blocks"];
/** Holds this part of each block that has it, under the block's `from`. */
const partsOf = (name: string): Space => [...ROOT, "parts", name];

export const BLOCK_RUNS = 512;
/** Records that are read at once. Each may hold a large input. A block is a whole number of pages. */
export const PAGE = 32;

/** The newest block. It is read from here until it is full and the next one takes its place. */
export async function readHead(store: Store): Promise<{ block: Block; revision: number }> {
  const stored = await store.get(ROOT, "head");
  const empty: Block = { from: 0, through: 0, size: 0, parts: {} };
  return { block: (stored?.value as Block) ?? empty, revision: stored?.revision ?? 0 };
}

/** Indexes up to a block of new records, if there are at least `least`. Says whether there were. */
export async function advance(store: Store, least: number): Promise<boolean> {
  const { block: head, revision } = await readHead(store);
  const isFull = head.size === BLOCK_RUNS;
  const from = isFull ? head.through : head.from;
  const postings = new Postings();
  const revisions: number[] = [];
  const totals: Tallies = {};
  let [first, last] = [Infinity, -Infinity];
  for (let isAtEnd = false; !isAtEnd && revisions.length < BLOCK_RUNS; ) {
    const page = await store.list(RUNS, { after: revisions.at(-1) ?? from, limit: PAGE });
    isAtEnd = page.length < PAGE;
    for (const { value, revision } of page) {
      const run = value as RunRecord;
      // Any other run may be rewritten, and would then be counted twice.
      if (run.status === "done") count(totals, run);
      postings.add(revisions.push(revision) - 1, termsOf(run));
      first = Math.min(first, run.startedAt);
      last = Math.max(last, run.startedAt);
    }
  }
  if (revisions.length < BLOCK_RUNS && revisions.filter((at) => at > head.through).length < least) return false;

  const parts = { ...postings.parts(), revisions, span: [first, last], totals };
  // Whichever process replaces a full head files it first, so a kill between the two writes loses nothing.
  if (isFull) await file(store, head);
  const block: Block = { from, through: revisions.at(-1) as number, size: revisions.length, parts };
  await store.put(ROOT, "head", block, { ifRevision: revision });
  return true;
}

/** Writes only what is absent, so parts stay in order when several processes file the same block. */
async function file(store: Store, { from, through, parts }: Block): Promise<void> {
  const [key, ifAbsent] = [String(from), { ifRevision: 0 }];
  await Promise.all([
    store.put(BLOCKS, key, { through, parts: Object.keys(parts) }, ifAbsent),
    ...Object.entries(parts).map(([name, part]) => store.put(partsOf(name), key, part, ifAbsent)),
  ]);
}

/** Drops the blocks up to the revision `through` whose runs have all been deleted or rewritten. */
export async function pruneIndex(store: Store, through: number): Promise<void> {
  for await (const { key, value } of scan(store, BLOCKS, { limit: PAGE })) {
    const block = value as { through: number; parts: string[] };
    if (block.through > through) return;
    const [first] = await store.list(RUNS, { after: Number(key), limit: 1 });
    if (first && first.revision <= block.through) continue;
    await Promise.all(block.parts.map((name) => store.delete(partsOf(name), key)));
    await store.delete(BLOCKS, key);
  }
}

/** One part of every block, newest first. Its pages grow, since most searches end in the first few blocks. */
export class PartReader {
  private readonly space: Space;
  private page: Stored[];
  private after?: number;
  private limit = 4;
  private isExhausted = false;

  constructor(
    private readonly store: Store,
    private readonly name: string,
    private readonly head: Block,
  ) {
    this.space = partsOf(name);
    this.page = name in head.parts ? [{ key: String(head.from), value: head.parts[name] as Json, revision: 0 }] : [];
  }

  /** The newest block with this part whose `from` is at most `from`. Each call must ask for no more than the last. */
  async seek(from: number): Promise<{ from: number; value: Json } | undefined> {
    for (;;) {
      const next = this.page.at(-1);
      if (next && Number(next.key) <= from) return { from: Number(next.key), value: next.value };
      if (next) this.page.pop();
      else if (this.isExhausted) return undefined;
      else await this.turnPage();
    }
  }

  /** This part of one block, without reading the blocks before it. */
  async get(from: number): Promise<Json | undefined> {
    if (from === this.head.from) return this.head.parts[this.name];
    return (await this.store.get(this.space, String(from)))?.value;
  }

  /** Nothing waits for this, as it only saves time later. */
  drop(from: number): void {
    this.store.delete(this.space, String(from)).catch(() => {});
  }

  private async turnPage(): Promise<void> {
    const { after, limit } = this;
    const page = await this.store.list(this.space, { after, limit, newestFirst: true });
    this.isExhausted = page.length < limit;
    this.after = page.at(-1)?.revision;
    this.limit = Math.min(8 * limit, 512);
    this.page = page.filter(({ key }) => Number(key) < this.head.from).reverse();
  }
}
