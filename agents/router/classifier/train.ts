import { pooled } from "../../../protocol/pool/pool.js";
import { type Calibration, calibrate, type HeldOut } from "./calibration.js";
import { topicsOf } from "./familiarity.js";
import { featuresOf, Vectorizer, vocabularyOf } from "./features.js";
import { functionWordsOf } from "./function-words.js";
import { type Embedded, sample } from "./meanings.js";
import { Scorer, type WordModel } from "./scorer.js";
import { learnWeights } from "./softmax.js";
import { wordsOf } from "./words.js";

/** The texts of each label's examples. */
export type Examples = Map<string, string[]>;

export type TrainingSet = { examples: Examples; embedded?: Embedded };

/** All that training produces. Labels are numbered in the order of the examples. */
export type Trained = WordModel & { byWords: Calibration; withMeanings?: Calibration };

/** `fold` says when the example is held out. A label's only text never is. */
type Example = { text: string; label: number; words: string[]; features: number[]; fold?: number };

const FOLDS = 5;
/** No further fold is trained once this many examples have been held out, and no fold scores more than `MOST`. */
const HELD_OUT = { enough: 500, most: 2000 };

export const trainInPool = pooled(import.meta.url, train);

export function train({ examples, embedded }: TrainingSet): Trained {
  const all = [...examples.values()].flatMap((texts, label) => {
    // The copies of a text share a fold, or it would vouch for itself.
    const places = new Map([...new Set(texts)].map((text, place) => [text, place]));
    return texts.map((text): Example => {
      const words = wordsOf(text);
      const fold = places.size > 1 ? ((places.get(text) as number) + label) % FOLDS : undefined;
      return { text, label, words, features: featuresOf(words), fold };
    });
  });
  const functionWords = functionWordsOf(all.map(({ words }) => words));
  const fit = (some: Example[]) => fitWords(some, examples.size, functionWords);

  const heldOut: HeldOut[] = [];
  for (let fold = 0; fold < FOLDS && heldOut.length < HELD_OUT.enough; fold++) {
    const held = all.filter((example) => example.fold === fold);
    if (held.length === 0) continue;
    const rest = all.filter((example) => example.fold !== fold);
    const texts = Array.from(examples, (): string[] => []);
    for (const { text, label } of rest) texts[label]?.push(text);
    const scorer = new Scorer(fit(rest), texts, embedded);
    for (const { text, words, label } of sample(held, HELD_OUT.most)) {
      heldOut.push({ label, scores: scorer.score(words, embedded?.vectors.get(text)) });
    }
  }
  // Words alone are calibrated too, for a message that the embedding model fails on.
  const wordsAlone = heldOut.map(({ label, scores }) => ({ label, scores: { ...scores, meanings: undefined } }));
  const perLabel = all.length / examples.size;
  return {
    ...fit(all),
    byWords: calibrate(wordsAlone, false, perLabel),
    withMeanings: embedded && calibrate(heldOut, true, perLabel),
  };
}

function fitWords(examples: Example[], labels: number, functionWords: Set<string>): WordModel {
  const vocabulary = vocabularyOf(examples.map(({ features }) => features));
  const vectorizer = new Vectorizer(vocabulary);
  const lessons = examples.map(({ features, label }) => {
    const { ids, values, length } = vectorizer.vectorOf(features);
    return { ids: ids.slice(0, length), values: values.slice(0, length), length, label };
  });
  const weights = learnWeights(lessons, vocabulary.features.length, labels);
  return { vocabulary, weights, topics: topicsOf(examples, functionWords) };
}
