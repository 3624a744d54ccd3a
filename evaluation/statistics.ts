/** `interval` holds the true accuracy with 95% confidence. */
export type Score = { correct: number; accuracy: number; interval: [number, number] };

const Z_95 = 1.959964;

/**
 * Scores the marks with Wilson's interval, which unlike the normal one holds for few rows and for scores near 0 or 1.
 */
export function score(marks: boolean[]): Score {
  const total = marks.length;
  const correct = marks.filter(Boolean).length;
  const widened = total + Z_95 ** 2;
  const centre = (correct + Z_95 ** 2 / 2) / widened;
  const margin = (Z_95 * Math.sqrt((correct * (total - correct)) / total + Z_95 ** 2 / 4)) / widened;
  const interval: Score["interval"] = [correct ? centre - margin : 0, correct < total ? centre + margin : 1];
  return { correct, accuracy: correct / total, interval };
}

/** `gained` rows are right only in the first, `lost` only in the second. `p` is the chance of such a gap by luck. */
export type Difference = { gained: number; lost: number; p: number };

/** Compares two sets of marks for the same rows by McNemar's exact test. Overlapping intervals would hide real gaps. */
export function difference(first: boolean[], second: boolean[]): Difference {
  const gained = first.filter((mark, i) => mark && !second[i]).length;
  const lost = second.filter((mark, i) => mark && !first[i]).length;
  const differing = gained + lost;
  // The sum uses logarithms, as 2 ** -differing underflows at about a thousand rows.
  let logChance = -differing * Math.LN2;
  let tail = 0;
  for (let k = 0; k <= Math.min(gained, lost); k++) {
    tail += Math.exp(logChance);
    logChance += Math.log((differing - k) / (k + 1));
  }
  return { gained, lost, p: Math.min(1, 2 * tail) };
}

export type Spread = { mean: number; p50: number; p95: number; max: number };

export function spread(values: number[]): Spread {
  const sorted = Float64Array.from(values).sort();
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return { mean: sum(values) / (values.length || 1), p50: at(0.5), p95: at(0.95), max: at(1) };
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
