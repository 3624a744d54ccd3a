/** `interval` holds the true accuracy with 95% confidence. */
export type Score = { correct: number; accuracy: number; interval: [number, number] };

/**
 * `gained` answers are right only in the first, `lost` only in the second. `change` is the gap in accuracy, with its
 * 95% interval, and `p` is the chance of such a gap by luck.
 */
export type Difference = { gained: number; lost: number; change: number; interval: [number, number]; p: number };

export const SIGNIFICANT = 0.05;
const Z_95 = 1.959964;
/** Up to this many steps, a test is exact. Beyond it the normal curve is as good. */
const MAX_EXACT_STEPS = 2e7;

/** The values of one independent unit: the trials of a row, or the rows of a conversation. */
type Cluster = { sum: number; count: number };

/** Running sums for a mean and its cluster-robust variance. */
class Moments {
  clusters = 0;
  count = 0;
  sum = 0;
  private sumSquares = 0;
  private products = 0;
  private countSquares = 0;

  add({ sum, count }: Cluster): void {
    this.clusters++;
    this.count += count;
    this.sum += sum;
    this.sumSquares += sum * sum;
    this.products += sum * count;
    this.countSquares += count * count;
  }

  get mean(): number {
    return this.sum / this.count || 0;
  }

  get variance(): number {
    const { mean, count, clusters } = this;
    const residuals = this.sumSquares - 2 * mean * this.products + mean ** 2 * this.countSquares;
    return clusters < 2 ? 0 : (Math.max(0, residuals) / count ** 2) * (clusters / (clusters - 1));
  }

  /** How many clusters of equal size would weigh as these do (Kish). */
  get evenClusters(): number {
    return this.count ** 2 / this.countSquares || 0;
  }
}

/** Adds rows up by cluster. A row that is in no conversation is complete at once, and takes no memory. */
abstract class Clustered {
  protected readonly moments = new Moments();
  private readonly open = new Map<string, Cluster>();

  protected addValues(values: number[], conversation?: string): void {
    if (values.length === 0) return;
    const earlier = conversation === undefined ? undefined : this.open.get(conversation);
    const cluster = { sum: sum(values) + (earlier?.sum ?? 0), count: values.length + (earlier?.count ?? 0) };
    if (conversation === undefined) this.complete(cluster);
    else this.open.set(conversation, cluster);
  }

  protected complete(cluster: Cluster): void {
    this.moments.add(cluster);
  }

  protected completeAll(): void {
    for (const cluster of this.open.values()) this.complete(cluster);
    this.open.clear();
  }
}

/** A share of right answers. */
export class Rate extends Clustered {
  /** Takes the marks of one row, each from 0 to 1. */
  add(marks: (boolean | number)[], conversation?: string): this {
    this.addValues(marks.map(Number), conversation);
    return this;
  }

  get count(): number {
    this.completeAll();
    return this.moments.count;
  }

  /**
   * Wilson's interval, which holds for few rows and for scores near 0 or 1. Answers that go together count for as many
   * independent ones as their variance shows, so repeating a row does not narrow it.
   */
  score(): Score {
    this.completeAll();
    const { sum: correct, count, mean, variance, evenClusters } = this.moments;
    if (count === 0) return { correct, accuracy: 0, interval: [0, 1] };
    const spread = mean * (1 - mean);
    const size = spread > 0 && variance > 0 ? Math.min(count, Math.max(evenClusters, spread / variance)) : evenClusters;
    const widened = size + Z_95 ** 2;
    const centre = (mean * size + Z_95 ** 2 / 2) / widened;
    const margin = (Z_95 * Math.sqrt(spread * size + Z_95 ** 2 / 4)) / widened;
    return { correct, accuracy: mean, interval: [mean > 0 ? centre - margin : 0, mean < 1 ? centre + margin : 1] };
  }
}

/** The marks of the same answer from two sides. Null was not scored, and leaves the pair out. */
export type Pair = [first: boolean | null, second: boolean | null];

/** Compares two sets of marks for the same rows. Overlapping intervals would hide real gaps. */
export class Paired extends Clustered {
  private gained = 0;
  private lost = 0;
  /** For each size of gap, the number of clusters that have it. */
  private readonly gaps = new Map<number, number>();

  /** Takes the pairs of one row. */
  add(pairs: Pair[], conversation?: string): this {
    const gaps = pairs.filter((pair) => !pair.includes(null)).map(([first, second]) => Number(first) - Number(second));
    this.gained += gaps.filter((gap) => gap > 0).length;
    this.lost += gaps.filter((gap) => gap < 0).length;
    this.addValues(gaps, conversation);
    return this;
  }

  protected override complete(cluster: Cluster): void {
    super.complete(cluster);
    if (cluster.sum !== 0) increment(this.gaps, Math.abs(cluster.sum));
  }

  difference(): Difference {
    this.completeAll();
    const { gained, lost, moments } = this;
    // One imagined win and one loss keep the interval honest when few rows differ (Bonett and Price).
    const padded: Moments = Object.assign(new Moments(), moments);
    const count = moments.count / moments.clusters || 1;
    for (const sign of [1, -1]) padded.add({ sum: sign * count, count });
    const margin = Z_95 * Math.sqrt(padded.variance);
    const interval: Difference["interval"] = [Math.max(-1, padded.mean - margin), Math.min(1, padded.mean + margin)];
    return { gained, lost, change: moments.mean, interval, p: signFlipTest(this.gaps, Math.abs(moments.sum)) };
  }
}

/**
 * The two-sided chance of a total gap this large, if each cluster's gap were as likely to go the other way. With one
 * answer to a cluster, this is McNemar's exact test.
 */
function signFlipTest(gaps: Map<number, number>, observed: number): number {
  const over = (term: (gap: number) => number) => sum([...gaps].map(([gap, clusters]) => term(gap) * clusters));
  if (observed === 0) return 1;
  const most = (over((gap) => gap) - observed) / 2;
  if (over(() => most) > MAX_EXACT_STEPS) {
    const step = Math.min(...gaps.keys());
    return Math.min(1, 2 * normalTail((observed - step) / Math.sqrt(over((gap) => gap * gap))));
  }
  // chances[k] is the chance that the gaps which go the other way add up to k.
  const chances = new Float64Array(most + 1).fill(1, 0, 1);
  for (const [gap, clusters] of gaps) {
    for (let i = 0; i < clusters; i++) {
      for (let k = most; k >= 0; k--)
        chances[k] = ((chances[k] as number) + (k < gap ? 0 : (chances[k - gap] as number))) / 2;
    }
  }
  return Math.min(1, 2 * sum([...chances]));
}

/** The normal curve's upper tail, to within 1e-7 (Abramowitz and Stegun, 26.2.17). */
function normalTail(z: number): number {
  const t = 1 / (1 + 0.2316419 * Math.abs(z));
  const series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153].reduce((a, b) => (a + b) * t, 0);
  const tail = (series * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
  return z < 0 ? 1 - tail : tail;
}

/** Holm's correction, so that testing more agents does not find more gaps by luck. */
export function corrected<T extends { p: number }>(tests: T[]): T[] {
  const ascending = tests.map(({ p }) => p).sort((a, b) => a - b);
  const scaled = ascending.map((p, rank) => p * (tests.length - rank));
  return tests.map((test) => ({
    ...test,
    p: Math.min(1, Math.max(...scaled.slice(0, ascending.indexOf(test.p) + 1))),
  }));
}

/** The chance that `k` trials, drawn from `total`, are all among `count` of them. */
export function allAmong(count: number, total: number, k: number): number {
  let chance = 1;
  for (let i = 0; i < k; i++) chance *= Math.max(0, count - i) / (total - i);
  return chance;
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function increment<K>(counts: Map<K, number>, key: K): void {
  counts.set(key, (counts.get(key) ?? 0) + 1);
}

/** The value under a key, which is made if there is none yet. */
export function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as V;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) entryOf(groups, keyOf(item), () => []).push(item);
  return groups;
}
