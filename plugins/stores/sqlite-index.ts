import { setImmediate as nextTurn } from "node:timers/promises";
import type { Space } from "../../protocol/plugin/store.js";
import { pathOf, pathRange } from "./entry.js";
import { EntryIndex, MIN_INDEXED, type Ranked } from "./entry-index.js";
import { type FoundRow, neighbourOf } from "./rows.js";
import type { Finder, Scored } from "./search.js";

/** Records read into an index before other work gets a turn. */
const PAGE = 1000;
/** The indexes of the spaces searched last are kept, up to about this many records in all. */
const MAX_RECORDS = 300_000;
/** Milliseconds for which an unused index is kept. */
const IDLE = 15 * 60_000;
/** After a search has met deleted records this many times, it builds the index again. */
const MAX_MISSES = 3;

export const INDEX_STATEMENTS = {
  countSearchable: `SELECT count(*) FROM (SELECT 1 FROM searchable WHERE path >= ? AND path < ? LIMIT ${MIN_INDEXED})`,
  lastSearchable: "SELECT coalesce(max(revision), 0) FROM searchable",
  // The plus signs make SQLite go by revision, so that it reads only what is new.
  searchableAfter: `SELECT s.revision, s.path || key, terms, vector
    FROM searchable s CROSS JOIN records r ON r.revision = s.revision LEFT JOIN texts ON texts.rowid = s.revision
    WHERE s.revision > ? AND +s.path >= ? AND +s.path < ? ORDER BY s.revision LIMIT ${PAGE}`,
  byRevisions:
    "SELECT key, r.value, revision, path FROM (SELECT value AS id FROM json_each(?)) CROSS JOIN records r ON revision = id",
};

export type IndexQuery = <T>(name: keyof typeof INDEX_STATEMENTS, ...parameters: unknown[]) => Promise<T[]>;

type SearchableRow = [revision: number, name: string, terms: string | null, vector: ArrayBuffer | null];

/** An index of revisions. It has seen every write up to `through`, but not the deletions. */
type SpaceIndex = {
  index: EntryIndex<number>;
  revisions: Map<string, number>;
  through: number;
  expiry: NodeJS.Timeout;
};

/**
 * Ranks large spaces in memory. Any process may write to the database, so each search first reads what is new, and
 * then takes its results from the database, which shows those that have been deleted.
 */
export class SqliteIndexes {
  readonly #byPath = new Map<string, SpaceIndex>();

  constructor(private readonly query: IndexQuery) {}

  /** Gives nothing for a space that is small enough to search in the database. */
  async finder(space: Space): Promise<Finder | undefined> {
    if (!this.#byPath.has(pathOf(space))) {
      const [[count] = [0]] = await this.query<[number]>("countSearchable", ...pathRange(space));
      if (count < MIN_INDEXED) return undefined;
    }
    return {
      byText: (terms, limit) => this.#rank(space, (index) => index.byText(terms, limit)),
      nearest: (vector, limit) => this.#rank(space, (index) => index.nearest(vector, limit)),
    };
  }

  /** Drops every index that holds records of this space, so that what was cleared does not linger in memory. */
  forget(space: Space): void {
    const cleared = pathOf(space);
    for (const path of this.#byPath.keys()) if (path.startsWith(cleared) || cleared.startsWith(path)) this.#drop(path);
  }

  async #rank(space: Space, rank: (index: EntryIndex<number>) => Ranked<number>[]): Promise<Scored[]> {
    for (let misses = 0; ; misses++) {
      if (misses === MAX_MISSES) this.#drop(pathOf(space));
      const { index } = await this.#update(space);
      const ranked = rank(index);
      const rows = await this.query<FoundRow>("byRevisions", JSON.stringify(ranked.map(({ entry }) => entry)));
      const entries = new Map(rows.map((row) => [Number(row[2]), neighbourOf(row).entry]));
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
    const current = this.#use(pathOf(space));
    const [[last] = [0]] = await this.query<[number]>("lastSearchable");
    while (current.through < last) {
      const rows = await this.query<SearchableRow>("searchableAfter", current.through, ...pathRange(space));
      for (const [revision, name, terms, blob] of rows) {
        // Another search may have read this page too.
        if (revision <= current.through) continue;
        current.index.remove(current.revisions.get(name) ?? 0);
        current.index.add(
          revision,
          terms?.split(" "),
          blob ? new Float32Array(new Uint8Array(blob).buffer) : undefined,
        );
        current.revisions.set(name, revision);
        current.through = revision;
      }
      if (rows.length < PAGE) current.through = Math.max(current.through, last);
      else await nextTurn();
    }
    return current;
  }

  /** Gives a space's index as the most recently used, and drops the oldest ones that no longer fit. */
  #use(path: string): SpaceIndex {
    if (this.#byPath.get(path)?.index.isWasteful) this.#drop(path);
    const kept = this.#byPath.get(path) ?? { index: new EntryIndex<number>(), revisions: new Map(), through: 0 };
    this.#drop(path);
    let records = kept.index.size;
    for (const [other, { index }] of [...this.#byPath].reverse()) {
      records += index.size;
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
