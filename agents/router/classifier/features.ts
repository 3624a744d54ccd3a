import { hashOf, mix } from "./words.js";

// A feature is a hash whose two lowest bits give its kind. Each kind is normalised apart and has its own weight.
const [WORD, PAIR, LETTERS, NEARBY] = [0, 1, 2, 3];
const KIND_WEIGHTS = [1, 0.7, 1.4, 1].map((weight, _, all) => weight / Math.hypot(...all));
const STEM = 5;
const NEARBY_WORDS = 4;
const LONGEST_RUN = 5;

/** A sparse vector: `values[i]` belongs to the feature numbered `ids[i]`. */
export type Vector = { ids: Int32Array; values: Float32Array };

/** The features that a model knows, and how much each tells. `unseen` is the rarity of any other. */
export type Vocabulary = { ids: Map<number, number>; rarity: Float32Array; unseen: number };

/** Words, pairs of neighbours, pairs near each other in either order, and runs of letters; sorted, with repeats. */
export function featuresOf(words: string[]): Int32Array {
  const features: number[] = [];
  const add = (hash: number, kind: number): number => features.push((hash << 2) | kind);
  const stems = words.map((word) => hashOf(word, STEM));
  words.forEach((word, i) => {
    const stem = stems[i] as number;
    add(hashOf(word), WORD);
    if (i > 0) add(mix(mix(1, stems[i - 1] as number), stem), PAIR);
    for (const other of stems.slice(Math.max(0, i - NEARBY_WORDS), i)) {
      add(mix(mix(2, Math.min(stem, other)), Math.max(stem, other)), NEARBY);
    }
    const padded = ` ${word} `;
    for (let start = 0; start < padded.length; start++) {
      let hash = mix(3, padded.charCodeAt(start));
      for (let end = start + 1; end < start + LONGEST_RUN && end < padded.length; end++) {
        hash = mix(hash, padded.charCodeAt(end));
        add(hash, LETTERS);
      }
    }
  });
  return new Int32Array(features).sort();
}

export function isWord(feature: number): boolean {
  return (feature & 3) === WORD;
}

/** A softened inverse document frequency. */
export function rarityOf(examplesWith: number, examples: number): number {
  return (1 + Math.log((examples + 1) / (examplesWith + 1))) ** 0.75;
}

/** TF-IDF. Unknown features count towards the length, so a text that is mostly unknown gives a short vector. */
export function vectorOf(features: Int32Array, vocabulary: Vocabulary): Vector {
  const ids = new Int32Array(features.length);
  const values = new Float32Array(features.length);
  const kinds: number[] = [];
  const squares = [0, 0, 0, 0];
  for (let start = 0, end = 0; start < features.length; start = end) {
    const feature = features[start] as number;
    while (end < features.length && features[end] === feature) end++;
    const id = vocabulary.ids.get(feature);
    const rarity = id === undefined ? vocabulary.unseen : (vocabulary.rarity[id] as number);
    const value = end - start === 1 ? rarity : rarity * (1 + Math.log(end - start));
    (squares[feature & 3] as number) += value * value;
    if (id === undefined) continue;
    ids[kinds.length] = id;
    values[kinds.length] = value;
    kinds.push(feature & 3);
  }
  const scales = KIND_WEIGHTS.map((weight, kind) => weight / Math.sqrt(squares[kind] as number));
  kinds.forEach((kind, i) => {
    (values[i] as number) *= scales[kind] as number;
  });
  return { ids: ids.subarray(0, kinds.length), values: values.subarray(0, kinds.length) };
}
