import type { Space } from "../../protocol/plugin/store.js";
import { pathRange } from "./entry.js";
import { MIN_INDEXED } from "./entry-index.js";
import { entryOf, type FoundRow } from "./rows.js";
import type { Finder } from "./search.js";
import { PAGE, SpaceIndexes } from "./space-indexes.js";

export const INDEX_STATEMENTS = {
  countSearchable: `SELECT count(*) FROM (SELECT 1 FROM searchable WHERE path >= ? AND path < ? LIMIT ${MIN_INDEXED})`,
  lastSearchable: "SELECT coalesce(max(revision), 0) FROM searchable",
  // The plus signs make SQLite go by revision, so that it reads only what is new.
  searchableAfter: `SELECT s.revision, s.path || key, terms, vector
    FROM searchable s CROSS JOIN records r ON r.revision = s.revision LEFT JOIN texts ON texts.rowid = s.revision
    WHERE s.revision > ? AND s.revision <= ? AND +s.path >= ? AND +s.path < ? ORDER BY s.revision LIMIT ${PAGE}`,
  byRevisions:
    "SELECT key, r.value, revision, path FROM (SELECT value AS id FROM json_each(?)) CROSS JOIN records r ON revision = id",
};

type IndexQuery = <T>(name: keyof typeof INDEX_STATEMENTS, ...parameters: unknown[]) => Promise<T[]>;

type SearchableRow = [revision: number, name: string, terms: string | null, vector: ArrayBuffer | null];

export function sqliteIndexes(query: IndexQuery, inDatabase: (space: Space) => Finder): SpaceIndexes {
  const number = async (...asked: Parameters<IndexQuery>) => (await query<[number]>(...asked))[0]?.[0] ?? 0;
  return new SpaceIndexes({
    async ifSmall(space) {
      return (await number("countSearchable", ...pathRange(space))) < MIN_INDEXED ? inDatabase(space) : undefined;
    },
    latest: () => number("lastSearchable"),
    async page(space, after, last) {
      const rows = await query<SearchableRow>("searchableAfter", after, last, ...pathRange(space));
      const records = rows.map(([revision, name, terms, blob]) => {
        const vector = blob ? new Float32Array(new Uint8Array(blob).buffer) : undefined;
        return { revision, name, terms: terms?.split(" "), vector };
      });
      return { records, through: records[PAGE - 1]?.revision ?? last };
    },
    async read(revisions) {
      return (await query<FoundRow>("byRevisions", JSON.stringify(revisions))).map((row) => entryOf(row));
    },
  });
}
