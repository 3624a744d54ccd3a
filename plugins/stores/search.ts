import type { Found, SearchQuery } from "../../protocol/plugin/store.js";
import { type Entry, unit } from "./entry.js";
import { queryTerms } from "./terms.js";

export type Scored = { entry: Entry; score: number };

/** How a store finds candidates in the spaces searched. The ranking is done here, so all stores agree on it. */
export interface Finder {
  /** Every entry that has one of the terms. Others may be among them. */
  withTerms(terms: string[]): Entry[] | Promise<Entry[]>;
  /** At least the `limit` nearest entries with as many dimensions as this unit vector, by cosine similarity. */
  nearest(vector: number[], limit: number): Scored[] | Promise<Scored[]>;
}

const [SATURATION, LENGTH_WEIGHT] = [1.2, 0.75];
const [FUSION_DEPTH, FUSION_DAMPING] = [50, 60];

export async function search({ text, vector, limit }: SearchQuery, finder: Finder): Promise<Found[]> {
  const terms = queryTerms(text ?? "");
  const direction = vector && unit(vector);
  const depth = Math.max(limit, FUSION_DEPTH);
  const byText = terms.length ? best(bm25(await finder.withTerms(terms), terms), depth) : [];
  const byVector = direction ? best(await finder.nearest(direction, depth), depth) : [];
  const scored = text !== undefined && vector ? fuse([byText, byVector]) : [...byText, ...byVector];
  return best(scored, limit).map(({ entry: { space, key, json }, score }) => ({
    space: [...space],
    key,
    value: JSON.parse(json),
    score,
  }));
}

/** Searches by looking at every entry, for a store that has no index. */
export function scan(entries: Entry[], query: SearchQuery): Promise<Found[]> {
  const nearest = (vector: number[]): Scored[] =>
    entries
      .filter((entry) => entry.vector?.length === vector.length)
      .map((entry) => ({ entry, score: dot(vector, entry.vector ?? []) }));
  return search(query, { withTerms: () => entries, nearest });
}

function dot(a: number[], b: number[]): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] ?? 0) * (b[i] ?? 0);
  return sum;
}

/** Returns the best matches. Of equal scores, the newer comes first. */
function best(scored: Scored[], limit: number): Scored[] {
  return scored.sort((a, b) => b.score - a.score || b.entry.revision - a.entry.revision).slice(0, limit);
}

/** The statistics come from the matching entries alone, so what one user stores never moves another's scores. */
function bm25(entries: Entry[], terms: string[]): Scored[] {
  const holders = new Map(terms.map((term) => [term, 0]));
  const matches: { entry: Entry; length: number; counts: Map<string, number> }[] = [];
  for (const entry of entries) {
    let counts: Map<string, number> | undefined;
    for (const term of entry.terms ?? []) {
      if (!holders.has(term)) continue;
      counts ??= new Map();
      if (!counts.has(term)) holders.set(term, (holders.get(term) ?? 0) + 1);
      counts.set(term, (counts.get(term) ?? 0) + 1);
    }
    if (counts) matches.push({ entry, length: entry.terms?.length ?? 0, counts });
  }
  const meanLength = matches.reduce((sum, { length }) => sum + length, 0) / matches.length;
  return matches.map(({ entry, length, counts }) => {
    const damping = SATURATION * (1 - LENGTH_WEIGHT + (LENGTH_WEIGHT * length) / meanLength);
    let score = 0;
    for (const [term, count] of counts) {
      const rarity = Math.log((matches.length + 1) / ((holders.get(term) ?? 0) + 0.5));
      score += (rarity * count * (SATURATION + 1)) / (count + damping);
    }
    return { entry, score };
  });
}

/** Merges rankings by reciprocal rank fusion, as text and vector scores share no scale. */
function fuse(rankings: Scored[][]): Scored[] {
  const fused = new Map<string, Scored>();
  for (const ranking of rankings) {
    for (const [rank, { entry }] of ranking.entries()) {
      const id = JSON.stringify([entry.space, entry.key]);
      fused.set(id, { entry, score: (fused.get(id)?.score ?? 0) + 1 / (FUSION_DAMPING + rank + 1) });
    }
  }
  return [...fused.values()];
}
