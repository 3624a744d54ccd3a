import { setImmediate as nextTurn } from "node:timers/promises";
import type { Found, SearchQuery, Space } from "../../protocol/plugin/store.js";
import { type Entry, pathOf } from "./entry.js";
import { EntryIndex } from "./entry-index.js";
import { type Finder, foundOf, rank, type Scored, search } from "./search.js";

/** Records read into an index before other work gets a turn. */
export const PAGE = 1000;
/** The indexes of the spaces searched last are kept, up to about this many records in all. */
const MAX_RECORDS = 300_000;
/** An index takes about the room of this many records, even if it has none. */
const OVERHEAD = 100;
/** Milliseconds for which an unused index is kept. */
const IDLE = 15 * 60_000;
/** After a search has met deleted records this many times, it builds the index again. */
const MAX_MISSES = 3;

/** `name` tells a record from every other, whatever its revision. */
export type Searchable = { revision: number; name: string; terms?: string[]; vector?: Float32Array };

/** What an index needs of a database. A space includes those below it. */
export interface IndexSource {
  /** How to search a space that is too small to be worth an index, if this one is. */
  ifSmall(space: Space): Promise<Finder | undefined>;
  /** A revision that no searchable record is above. */
  latest(): Promise<number>;
  /** Whether a `latest` that falls means that the database has lost its records, and counts again from the start. */
  mayRestart?: boolean;
  /** Waits for the writes under way, where one of them may have a revision below `latest`. */
  settle?(): Promise<unknown>;
  /** In order, all the searchable records from `after` up to `through`, which is a page's worth on the way to `last`. */
  page(space: Space, after: number, last: number): Promise<{ records: Searchable[]; through: number }>;
  /** The records that still have these revisions. */
  read(revisions: number[]): Promise<Entry[]>;
}

/** An index of revisions. It has seen every write up to `through`, but not the deletions. */
type SpaceIndex = {
  index: EntryIndex<number>;
  revisions: Map<string, number>;
  through: number;
  /** Searches bring the index up to date one at a time, so that none reads a page twice. */
  updating: Promise<unknown>;
  expiry: NodeJS.Timeout;
};

/**
 * Ranks large spaces in memory. Any process may write to the database, so each search first reads what is new, and
 * then takes its results from the database, which shows those that have been deleted.
 */
export class SpaceIndexes {
  readonly #byPath = new Map<string, SpaceIndex>();

  constructor(private readonly source: IndexSource) {}

  async search(space: Space, query: SearchQuery): Promise<Found[]> {
    const direct = this.#byPath.has(pathOf(space)) ? undefined : await this.source.ifSmall(space);
    return direct ? search(query, direct) : (await this.#rank(space, query)).map(foundOf);
  }

  /** Drops every index that holds records of this space, so that what was cleared does not linger in memory. */
  forget(space: Space): void {
    const cleared = pathOf(space);
    for (const path of this.#byPath.keys()) if (path.startsWith(cleared) || cleared.startsWith(path)) this.#drop(path);
  }

  async #rank(space: Space, query: SearchQuery): Promise<Scored[]> {
    for (let misses = 0; ; misses++) {
      if (misses === MAX_MISSES) this.#drop(pathOf(space));
      const { index } = await this.#update(space);
      const ranked = await rank(query, index, (revision) => revision);
      const read = await this.source.read(ranked.map(({ entry }) => entry));
      // A database that was restored may have given a revision to a record of another space.
      const own = read.filter((entry) => pathOf(entry.space).startsWith(pathOf(space)));
      const entries = new Map(own.map((entry) => [entry.revision, entry]));
      const found: Scored[] = [];
      for (const { entry: revision, score } of ranked) {
        const entry = entries.get(revision);
        if (entry) found.push({ entry, score });
        else index.remove(revision);
      }
      if (found.length === ranked.length || misses === MAX_MISSES) return found;
    }
  }

  async #update(space: Space): Promise<SpaceIndex> {
    const seen = this.#byPath.get(pathOf(space))?.through ?? 0;
    const last = await this.source.latest();
    if (last < seen && this.source.mayRestart) this.#drop(pathOf(space));
    const current = this.#use(pathOf(space));
    const catchUp = () => this.#catchUp(current, space, last);
    current.updating = current.updating.then(catchUp, catchUp);
    await current.updating;
    return current;
  }

  async #catchUp(current: SpaceIndex, space: Space, last: number): Promise<void> {
    if (current.through < last) await this.source.settle?.();
    while (current.through < last) {
      const { records, through } = await this.source.page(space, current.through, last);
      for (const { revision, name, terms, vector } of records) {
        current.index.remove(current.revisions.get(name) ?? 0);
        current.index.add(revision, terms, vector);
        current.revisions.set(name, revision);
      }
      current.through = through;
      if (through < last) await nextTurn();
    }
  }

  /** Gives a space's index as the most recently used, and drops the oldest ones that no longer fit. */
  #use(path: string): SpaceIndex {
    if (this.#byPath.get(path)?.index.isWasteful) this.#drop(path);
    const kept = this.#byPath.get(path) ?? {
      index: new EntryIndex<number>(),
      revisions: new Map(),
      through: 0,
      updating: Promise.resolve(),
    };
    this.#drop(path);
    let records = kept.index.size;
    for (const [other, { index }] of [...this.#byPath].reverse()) {
      records += index.size + OVERHEAD;
      if (records > MAX_RECORDS) this.#drop(other);
    }
    const used = Object.assign(kept, { expiry: setTimeout(() => this.#drop(path), IDLE).unref() });
    this.#byPath.set(path, used);
    return used;
  }

  #drop(path: string): void {
    clearTimeout(this.#byPath.get(path)?.expiry);
    this.#byPath.delete(path);
  }
}
