import type { Found, SearchQuery } from "../../protocol/plugin/store.js";
import { TextIndex } from "../search/text-index.js";
import { dot } from "../search/vector-index.js";
import { type Entry, unit } from "./entry.js";
import type { Ranked } from "./entry-index.js";
import { queryTerms } from "./terms.js";

export type Scored = Ranked<Entry>;

/** How a store ranks the spaces searched, by words and by meaning. */
export interface Finder<T = Entry> {
  /** The `limit` best entries for these terms, by BM25. */
  byText(terms: string[], limit: number): Ranked<T>[] | Promise<Ranked<T>[]>;
  /** At least the `limit` nearest entries with as many dimensions as this unit vector, by cosine similarity. */
  nearest(vector: number[], limit: number): Ranked<T>[] | Promise<Ranked<T>[]>;
}

const [FUSION_DEPTH, FUSION_DAMPING] = [50, 60];

export async function search(query: SearchQuery, finder: Finder): Promise<Found[]> {
  return (await rank(query, finder, ({ revision }) => revision)).map(foundOf);
}

/** The best matches by words and meaning together. No two records of a built-in store share a revision. */
export async function rank<T>(
  { text, vector, limit }: SearchQuery,
  finder: Finder<T>,
  revisionOf: (entry: T) => number,
): Promise<Ranked<T>[]> {
  // Of equal scores, the newer comes first.
  const best = (ranked: Ranked<T>[], count: number) =>
    ranked.sort((a, b) => b.score - a.score || revisionOf(b.entry) - revisionOf(a.entry)).slice(0, count);
  const terms = queryTerms(text ?? "");
  const direction = vector && unit(vector);
  const depth = Math.max(limit, FUSION_DEPTH);
  const byText = terms.length ? await finder.byText(terms, depth) : [];
  const byVector = direction ? best(await finder.nearest(direction, depth), depth) : [];
  return best(text !== undefined && vector ? fuse([byText, byVector], revisionOf) : [...byText, ...byVector], limit);
}

export function foundOf({ entry: { space, key, json }, score }: Scored): Found {
  return { space: [...space], key, value: JSON.parse(json), score };
}

/** Searches by looking at every entry, for a store that has no index. */
export function scan(entries: Entry[], query: SearchQuery): Promise<Found[]> {
  return search(query, scanner(entries));
}

export function scanner(entries: Entry[]): Finder {
  const nearest = (vector: number[]): Scored[] =>
    entries
      .filter((entry) => entry.vector?.length === vector.length)
      .map((entry) => ({ entry, score: dot(vector, entry.vector ?? []) }));
  return { byText: (terms, limit) => bm25(entries, terms, limit), nearest };
}

/** Ranks entries that are in no index. They must include every entry that has one of the terms. */
export function bm25(entries: Entry[], terms: string[], limit: number): Scored[] {
  const query = new Map(terms.map((term) => [term, 1]));
  const oldestFirst = entries.toSorted((a, b) => a.revision - b.revision);
  const index = new TextIndex();
  for (const [id, { terms = [] }] of oldestFirst.entries()) {
    index.add(
      id,
      terms.filter((term) => query.has(term)),
      terms.length,
    );
  }
  return index.search(query, limit).map(({ id, score }) => ({ entry: oldestFirst[id] as Entry, score }));
}

/** Merges rankings by reciprocal rank fusion, as text and vector scores share no scale. */
function fuse<T>(rankings: Ranked<T>[][], revisionOf: (entry: T) => number): Ranked<T>[] {
  const fused = new Map<number, Ranked<T>>();
  for (const ranking of rankings) {
    for (const [place, { entry }] of ranking.entries()) {
      const id = revisionOf(entry);
      fused.set(id, { entry, score: (fused.get(id)?.score ?? 0) + 1 / (FUSION_DAMPING + place + 1) });
    }
  }
  return [...fused.values()];
}
