import type { Entry } from "../stores/entry.js";
import { scanner } from "../stores/search.js";
import { PAGE, type Searchable, SpaceIndexes } from "../stores/space-indexes.js";
import type { Lister } from "./lister.js";
import type { Records } from "./records.js";
import { between } from "./scan.js";

/** Each record takes a request to read, so a space of this many is already worth an index. */
const MIN_INDEXED = 64;

export function natsIndexes(records: Records, lister: Lister): SpaceIndexes {
  return new SpaceIndexes({
    async ifSmall(space) {
      const entries = await lister.list(records.subject(space, ">"), { limit: MIN_INDEXED });
      return entries.length < MIN_INDEXED ? scanner(entries) : undefined;
    },
    latest: () => records.lastSequence(),
    mayRestart: true,
    async page(space, after, last) {
      const filter = records.subject(space, ">");
      const first = await records.next(filter, after + 1);
      if (!first || first.seq > last) return { records: [], through: last };
      const through = Math.min(last, first.seq + 4 * PAGE);
      const entries = await between(records, filter, first.seq, through + 1);
      return { records: entries.filter(({ terms, vector }) => terms || vector).map(searchableOf), through };
    },
    async read(revisions) {
      const entries = await Promise.all(revisions.map((revision) => records.at(revision)));
      return entries.filter((entry) => entry !== null);
    },
  });
}

function searchableOf({ revision, space, key, terms, vector }: Entry): Searchable {
  return { revision, name: JSON.stringify([space, key]), terms, vector: vector && Float32Array.from(vector) };
}
