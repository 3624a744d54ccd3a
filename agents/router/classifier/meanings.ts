/** Unit vectors by text. `baseline` is the cosine that the embedding model gives to texts with nothing in common. */
export type Embedded = { vectors: Map<string, Float32Array>; baseline: number };

/** A message is compared with the single examples of this many labels, and with at most `SEARCHED` of each. */
const SHORTLIST = 8;
const SEARCHED = 300;
/** How much each of the nearest examples counts. */
const NEAREST_WEIGHTS = [0.5, 0.3, 0.2];

/** Compares a message's embedding with those of each label's examples. It needs no training. */
export class Meanings {
  private readonly means: Float32Array[];
  /** How much the mean of a label counts against its nearest examples, which say more when there are many. */
  private readonly meanWeight: number;
  private readonly searched: Float32Array[][];

  constructor(
    labels: Float32Array[][],
    private readonly baseline: number,
  ) {
    this.meanWeight = 0.1 + 0.45 / (1 + labels.flat().length / labels.length / 30);
    this.means = labels.map(meanOf);
    this.searched = labels.map((vectors) => sample(vectors, SEARCHED));
  }

  /** For each label, about 0 if it has nothing in common with `vector`, and 1 if it means the same. */
  similarities(vector: Float32Array): Float64Array {
    const toMean = this.means.map((mean) => dot(mean, vector));
    const shortlist = [...toMean.keys()].sort((a, b) => (toMean[b] as number) - (toMean[a] as number));
    let lowest = 1;
    const scores = new Float64Array(toMean.length);
    for (const [place, label] of shortlist.entries()) {
      const mean = toMean[label] as number;
      const nearest = place < SHORTLIST ? this.nearest(vector, label) : Math.min(lowest, mean);
      lowest = Math.min(lowest, nearest);
      scores[label] = (this.meanWeight * mean + (1 - this.meanWeight) * nearest - this.baseline) / (1 - this.baseline);
    }
    return scores;
  }

  private nearest(vector: Float32Array, label: number): number {
    const cosines = Float64Array.from(this.searched[label] as Float32Array[], (example) => dot(example, vector)).sort();
    // Among few examples, the second nearest is already another request.
    const weights = NEAREST_WEIGHTS.slice(0, Math.ceil(cosines.length / 8));
    const sum = weights.reduce((sum, weight, i) => sum + weight * (cosines.at(-1 - i) as number), 0);
    return sum / weights.reduce((a, b) => a + b);
  }
}

/** At most `count` items, evenly spread. */
export function sample<T>(items: T[], count: number): T[] {
  const every = Math.ceil(items.length / count);
  return items.filter((_, i) => i % every === 0);
}

export function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] as number) * (b[i] as number);
  return sum;
}

export function toUnit(vector: Float32Array): Float32Array {
  const length = Math.sqrt(dot(vector, vector)) || 1;
  for (let i = 0; i < vector.length; i++) (vector[i] as number) /= length;
  return vector;
}

function meanOf(vectors: Float32Array[]): Float32Array {
  const sum = new Float32Array(vectors[0]?.length ?? 0);
  for (const vector of vectors) for (let i = 0; i < sum.length; i++) (sum[i] as number) += vector[i] as number;
  return toUnit(sum);
}
