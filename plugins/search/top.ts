/** A place in an index, with its score. */
export type Hit = { id: number; score: number };

/** The `limit` highest scores, best first, leaving out -Infinity. Of equal scores, the higher id comes first. */
export function top(scores: Float64Array, limit: number): Hit[] {
  const hits: Hit[] = [];
  const trim = (): Hit[] => hits.sort((a, b) => b.score - a.score || b.id - a.id).splice(limit);
  let floor = -Infinity;
  for (let id = scores.length - 1; id >= 0; id--) {
    const score = scores[id] as number;
    if (!(score > floor) || hits.push({ id, score }) < 2 * limit) continue;
    trim();
    floor = hits.at(-1)?.score ?? Infinity;
  }
  trim();
  return hits;
}
