import { dotEach, regress } from "./regression.js";
import { sample } from "./sample.js";

/** Unit vectors by text. `baseline` is the cosine that the embedding model gives to texts with nothing in common. */
export type Embedded = { vectors: Map<string, Float32Array>; baseline: number };

/** What a message's embedding says of each label. Both are about 0 for an unrelated label, and 1 at best. */
export type Meaning = {
  /** How near the message is to the label's mean and to its nearest example. */
  nearness: Float64Array;
  /** How much of the message the label's examples explain, in competition with those of other labels. */
  votes: Float64Array;
};

/** The labels whose means are nearest are searched: `labels` of them, and more until they have `examples`. */
const SHORTLIST = { labels: 12, examples: 128 };
/** A label's `latest` examples are searched, as corrections are among them, and a sample of the `earlier` ones. */
const SEARCHED = { latest: 100, earlier: 200 };
/** How many of the nearest examples vote. A limit for each label leaves room for its rivals. */
const VOTERS = { all: 96, perLabel: 24 };

type Neighbour = { label: number; vector: Float32Array; cosine: number };

/** Compares a message's embedding with those of each label's examples. It needs no training. */
export class Meanings {
  private readonly means: Float32Array[];
  private readonly searched: Float32Array[][];

  constructor(
    labels: Float32Array[][],
    private readonly baseline: number,
  ) {
    this.means = labels.map(meanOf);
    const { latest, earlier } = SEARCHED;
    this.searched = labels.map((all) => [...sample(all.slice(0, -latest), earlier), ...all.slice(-latest)]);
  }

  of(vector: Float32Array): Meaning {
    const { baseline } = this;
    const toMean = cosinesOf(this.means, vector);
    const nearness = new Float64Array(toMean.length);
    const neighbours: Neighbour[] = [];
    let [searched, lowest] = [0, 1];
    for (const [place, label] of descending(toMean).entries()) {
      const mean = toMean[label] as number;
      let nearest = Math.min(lowest, mean);
      if (place < SHORTLIST.labels || searched < SHORTLIST.examples) {
        const examples = this.searched[label] as Float32Array[];
        const cosines = cosinesOf(examples, vector);
        for (const i of descending(cosines).slice(0, VOTERS.perLabel)) {
          neighbours.push({ label, vector: examples[i] as Float32Array, cosine: cosines[i] as number });
        }
        nearest = Math.max(...cosines);
        lowest = Math.min(lowest, nearest);
        searched += examples.length;
      }
      nearness[label] = ((mean + nearest) / 2 - baseline) / (1 - baseline);
    }
    const voters = neighbours.sort((a, b) => b.cosine - a.cosine).slice(0, VOTERS.all);
    const weights = regress(
      voters.map(({ vector }) => vector),
      voters.map(({ cosine }) => cosine),
      baseline,
    );
    const votes = new Float64Array(toMean.length);
    for (const [i, { label }] of voters.entries()) (votes[label] as number) += weights[i] as number;
    return { nearness, votes };
  }
}

function cosinesOf(rows: Float32Array[], vector: Float32Array): Float64Array {
  const cosines = new Float64Array(rows.length);
  dotEach(rows, rows.length, vector, cosines);
  return cosines;
}

function descending(values: Float64Array): number[] {
  return [...values.keys()].sort((a, b) => (values[b] as number) - (values[a] as number));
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
