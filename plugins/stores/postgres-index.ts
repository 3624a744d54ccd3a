import type { Space } from "../../protocol/plugin/store.js";
import { pathRange } from "./entry.js";
import { MIN_INDEXED } from "./entry-index.js";
import type { statements } from "./postgres-sql.js";
import { entryOf, type FoundRow } from "./rows.js";
import type { Finder } from "./search.js";
import { PAGE, SpaceIndexes } from "./space-indexes.js";

type Query = <T extends unknown[]>(text: string, ...values: unknown[]) => Promise<T[]>;

type SearchableRow = [revision: string, name: string, terms: string | null, vector: string | null];

/** `array_send` gives a header of this many bytes, and then four bytes of length before each number. */
const ARRAY_HEADER = 20;

export function postgresIndexes(
  query: Query,
  { index: sql }: ReturnType<typeof statements>,
  inDatabase: (space: Space) => Finder,
): SpaceIndexes {
  const number = async (text: string, ...values: unknown[]) => Number((await query(text, ...values))[0]?.[0]);
  return new SpaceIndexes({
    async ifSmall(space) {
      return (await number(sql.count, ...pathRange(space), MIN_INDEXED)) < MIN_INDEXED ? inDatabase(space) : undefined;
    },
    latest: () => number(sql.latest),
    settle: () => query(sql.settle),
    async page(space, after, last) {
      const rows = await query<SearchableRow>(sql.page, ...pathRange(space), after, last, PAGE);
      const records = rows.map(([revision, name, terms, vector]) => ({
        revision: Number(revision),
        name,
        terms: terms?.split(" "),
        vector: vector ? vectorOf(Buffer.from(vector, "base64")) : undefined,
      }));
      return { records, through: records[PAGE - 1]?.revision ?? last };
    },
    read: async (revisions) => (await query<FoundRow>(sql.byRevisions, revisions)).map((row) => entryOf(row)),
  });
}

function vectorOf(array: Buffer): Float32Array {
  const numbers = new DataView(array.buffer, array.byteOffset + ARRAY_HEADER, array.length - ARRAY_HEADER);
  const vector = new Float32Array(numbers.byteLength / 8);
  for (let i = 0; i < vector.length; i++) vector[i] = numbers.getFloat32(8 * i + 4);
  return vector;
}
