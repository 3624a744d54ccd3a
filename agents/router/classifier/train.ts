import { pooled } from "../../../protocol/pool/pool.js";
import { cuesOf, keysOf, knownShare } from "./familiarity.js";
import { featuresOf, isWord, rarityOf, type Vocabulary, vectorOf } from "./features.js";
import { Learner } from "./softmax.js";
import { wordsOf } from "./words.js";

/** The texts of each label's examples. */
export type Examples = Map<string, string[]>;

/** All that training produces. Labels are numbered in the order of the examples. */
export type Trained = {
  features: Int32Array;
  rarity: Float32Array;
  unseen: number;
  weights: Float32Array;
  /** For each label, the keys that its examples make known. */
  known: Int32Array[];
  usualShare: number;
};

/** Bounds the model at 96 MB: with more features than fit, the rarest go. */
const MAX_WEIGHTS = 24e6;
/** From this many examples on, a pair or a run of letters that only one of them has is noise. */
const PLENTY = 3000;

export const trainInPool = pooled(import.meta.url, train);

export function train(examples: Examples): Trained {
  const labels = [...examples.values()];
  const sizes = labels.map((texts) => texts.length);
  const vocabulary = chooseVocabulary(labels.flat(), MAX_WEIGHTS / labels.length);
  const lessons = [];
  for (const [label, texts] of labels.entries()) {
    for (const text of texts) lessons.push({ label, ...vectorOf(featuresOf(wordsOf(text)), vocabulary) });
  }
  // A few examples need many passes to be learnt at all; a great many need few.
  const passes = Math.ceil(Math.max(3000 / lessons.length, Math.min(20, 400_000 / lessons.length), 4));
  const learner = new Learner(vocabulary.ids.size, sizes);
  for (let pass = 0; pass < passes; pass++) {
    learner.shuffle(lessons);
    for (const [i, lesson] of lessons.entries()) {
      learner.learn(lesson, lesson.label, (pass + i / lessons.length) / passes);
    }
  }
  const { ids, rarity, unseen } = vocabulary;
  return { features: Int32Array.from(ids.keys()), rarity, unseen, weights: learner.weights, ...study(labels) };
}

function chooseVocabulary(texts: string[], room: number): Vocabulary {
  const counts = new Map<number, number>();
  for (const text of texts) {
    featuresOf(wordsOf(text)).forEach((feature, i, all) => {
      if (i === 0 || feature !== all[i - 1]) counts.set(feature, (counts.get(feature) ?? 0) + 1);
    });
  }
  const byCount: number[][] = [];
  for (const [feature, count] of counts) {
    if (count === 1 && texts.length >= PLENTY && !isWord(feature)) continue;
    byCount[count] ??= [];
    byCount[count].push(feature);
  }
  const ids = new Map<number, number>();
  const rarity: number[] = [];
  for (let count = byCount.length - 1; count > 0; count--) {
    for (const feature of byCount[count]?.slice(0, Math.floor(room) - ids.size) ?? []) {
      ids.set(feature, ids.size);
      rarity.push(rarityOf(count, texts.length));
    }
  }
  return { ids, rarity: new Float32Array(rarity), unseen: rarityOf(0, texts.length) };
}

/** Notes what each label's examples are about, and how well each example is known from the others. */
function study(labels: string[][]): Pick<Trained, "known" | "usualShare"> {
  const known: Int32Array[] = [];
  let shares = 0;
  let examples = 0;
  for (const texts of labels) {
    const counts = new Map<number, number>();
    const all = [];
    // A repeated example would vouch for itself.
    for (const text of new Set(texts)) {
      const cues = cuesOf(wordsOf(text));
      for (const key of keysOf(cues)) counts.set(key, (counts.get(key) ?? 0) + 1);
      if (cues.topical.length > 0) all.push(cues);
    }
    for (const cues of all) {
      shares += knownShare(cues, (key) => (counts.get(key) ?? 0) > 1);
    }
    examples += all.length;
    known.push(Int32Array.from(counts.keys()));
  }
  return { known, usualShare: shares / (examples || 1) };
}
