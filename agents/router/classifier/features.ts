import { Index } from "./hash-index.js";
import { hashOf, mix } from "./words.js";

// A feature is a hash whose two lowest bits give its kind. Each kind is normalised apart and has its own weight.
const [WORD, PAIR, LETTERS, NEARBY] = [0, 1, 2, 3];
const KIND_WEIGHTS = [1, 0.7, 1.4, 1].map((weight, _, all) => weight / Math.hypot(...all));
const STEM = 5;
const NEARBY_WORDS = 4;
const LONGEST_RUN = 5;
/** From this many examples on, a pair or a run of letters that only one of them has is noise. */
const PLENTY = 3000;

/** What a feature counts for when it is repeated. Small counts are looked up, as a logarithm is slow. */
const damp = (count: number) => 1 + Math.log(count);
const DAMPED = Float64Array.from({ length: 32 }, (_, count) => damp(count));

/** A sparse vector: `values[i]` belongs to the feature numbered `ids[i]`. */
export type Vector = { ids: Int32Array; values: Float32Array; length: number };

/** The features that a model knows, and how much each tells. `unseen` is the rarity of any other. */
export type Vocabulary = { features: Int32Array; rarity: Float32Array; unseen: number };

let buffer = new Int32Array(0);

/**
 * Words, pairs of neighbours, pairs near each other in either order, and runs of letters, with repeats. The result is
 * overwritten by the next call.
 */
export function featuresOf(words: string[]): Int32Array {
  const most = words.reduce((sum, word) => sum + 2 + NEARBY_WORDS + (word.length + 1) * LONGEST_RUN, 0);
  if (most > buffer.length) buffer = new Int32Array(2 * most);
  const features = buffer;
  let count = 0;
  const stems = words.map((word) => hashOf(word, STEM));
  for (let i = 0; i < words.length; i++) {
    const word = words[i] as string;
    const stem = stems[i] as number;
    features[count++] = (hashOf(word) << 2) | WORD;
    if (i > 0) features[count++] = (mix(mix(1, stems[i - 1] as number), stem) << 2) | PAIR;
    for (let j = Math.max(0, i - NEARBY_WORDS); j < i; j++) {
      const other = stems[j] as number;
      features[count++] = (mix(mix(2, Math.min(stem, other)), Math.max(stem, other)) << 2) | NEARBY;
    }
    // Runs include the space on either side of the word.
    for (let start = -1; start < word.length; start++) {
      let hash = mix(3, start < 0 ? 32 : word.charCodeAt(start));
      for (let end = start + 1; end < start + LONGEST_RUN && end <= word.length; end++) {
        hash = mix(hash, end < word.length ? word.charCodeAt(end) : 32);
        features[count++] = (hash << 2) | LETTERS;
      }
    }
  }
  return features.subarray(0, count);
}

/** Each example is given as its words. */
export function vocabularyOf(examples: string[][]): Vocabulary {
  const index = new Index();
  const counts: number[] = [];
  const lastSeen: number[] = [];
  for (const [example, words] of examples.entries()) {
    for (const feature of featuresOf(words)) {
      const id = index.add(feature);
      if (lastSeen[id] !== example) counts[id] = (counts[id] ?? 0) + 1;
      lastSeen[id] = example;
    }
  }
  const isKept = (id: number) =>
    counts[id] !== 1 || examples.length < PLENTY || (index.keys[id] as number) % 4 === WORD;
  // A softened inverse document frequency.
  const rarityOf = (count: number) => (1 + Math.log((examples.length + 1) / (count + 1))) ** 0.75;
  return {
    features: Int32Array.from(index.keys.filter((_, id) => isKept(id))),
    rarity: Float32Array.from(counts.filter((_, id) => isKept(id)).map(rarityOf)),
    unseen: rarityOf(0),
  };
}

/** Turns features into TF-IDF vectors. Unknown ones count towards the length, so a strange text gives a short vector. */
export class Vectorizer {
  private readonly index: Index;
  private readonly counts: Uint16Array;
  private readonly vector: Vector;
  private readonly squares = new Float64Array(KIND_WEIGHTS.length);

  constructor(private readonly vocabulary: Vocabulary) {
    const { length } = vocabulary.features;
    this.index = new Index(vocabulary.features);
    this.counts = new Uint16Array(length);
    this.vector = { ids: new Int32Array(length), values: new Float32Array(length), length: 0 };
  }

  /** The vector is overwritten by the next call. */
  vectorOf(features: Int32Array): Vector {
    const { index, counts, vector, squares } = this;
    const { ids, values } = vector;
    const { features: known, rarity, unseen } = this.vocabulary;
    squares.fill(0);
    let length = 0;
    for (let i = 0; i < features.length; i++) {
      const feature = features[i] as number;
      const id = index.find(feature);
      if (id < 0) (squares[feature & 3] as number) += unseen * unseen;
      else if ((counts[id] as number)++ === 0) ids[length++] = id;
    }
    for (let i = 0; i < length; i++) {
      const id = ids[i] as number;
      const count = counts[id] as number;
      const value = (rarity[id] as number) * (DAMPED[count] ?? damp(count));
      counts[id] = 0;
      values[i] = value;
      (squares[(known[id] as number) & 3] as number) += value * value;
    }
    const scales = squares;
    for (let kind = 0; kind < scales.length; kind++) {
      scales[kind] = (KIND_WEIGHTS[kind] as number) / Math.sqrt(squares[kind] as number);
    }
    for (let i = 0; i < length; i++) (values[i] as number) *= scales[(known[ids[i] as number] as number) & 3] as number;
    vector.length = length;
    return vector;
  }
}
