import { pooled } from "../../../protocol/pool/pool.js";
import { type Calibration, calibrate, type HeldOut } from "./calibration.js";
import { topicsOf } from "./familiarity.js";
import { featuresOf, Vectorizer, vocabularyOf } from "./features.js";
import { functionWordsOf } from "./function-words.js";
import { sample } from "./sample.js";
import { Scorer, type WordModel } from "./scorer.js";
import { learnWeights } from "./softmax.js";
import { countOf, type Examples, type TrainingSet, textsOf } from "./training-set.js";
import { wordsOf } from "./words.js";

export type Calibrations = { byWords: Calibration; withMeanings?: Calibration };

/** All that training produces. Labels are numbered in the order of the examples. */
export type Trained = WordModel & Calibrations;

type Example = { text: string; label: number; words: string[] };

const FOLDS = 5;
/** No further fold is trained once this many examples have been held out, and no fold scores more than `most`. */
const HELD_OUT = { enough: 500, most: 2000 };

export const trainInPool = pooled(import.meta.url, train);
export const validateInPool = pooled(import.meta.url, validate);

export function train(examples: Examples): WordModel {
  const all = prepare(examples);
  return fit(all, examples.size, functionWordsOf(all));
}

/** Calibrates confidence by cross-validation. */
export function validate({ examples, embedded }: TrainingSet): Calibrations {
  const all = prepare(examples);
  const functionWords = functionWordsOf(all);
  // The copies of a text share a fold, or it would vouch for itself. A label's name and its only text have none.
  const folds = Array.from(examples.values(), (texts, label) => {
    const distinct = [...new Set(texts)];
    return new Map(distinct.length > 1 ? distinct.map((text, place) => [text, (place + label) % FOLDS]) : []);
  });
  const foldOf = ({ text, label }: Example) => folds[label]?.get(text);
  const heldOut: HeldOut[] = [];
  for (let fold = 0; fold < FOLDS && heldOut.length < HELD_OUT.enough; fold++) {
    const held = all.filter((example) => foldOf(example) === fold);
    if (held.length === 0) continue;
    const rest = all.filter((example) => foldOf(example) !== fold);
    const texts = Array.from(examples, (): string[] => []);
    for (const { text, label } of rest) texts[label]?.push(text);
    const scorer = new Scorer(fit(rest, examples.size, functionWords), texts, embedded);
    for (const { text, words, label } of sample(held, HELD_OUT.most)) {
      heldOut.push({ label, scores: scorer.score(words, embedded?.vectors.get(text)) });
    }
  }
  // Words alone are calibrated too, for a message that the embedding model fails on.
  const wordsAlone = heldOut.map(({ label, scores }) => ({ label, scores: { ...scores, meanings: undefined } }));
  const perLabel = countOf(examples) / examples.size;
  return {
    byWords: calibrate(wordsAlone, false, perLabel),
    withMeanings: embedded && calibrate(heldOut, true, perLabel),
  };
}

function prepare(examples: Examples): Example[] {
  return textsOf(examples).flatMap((texts, label) => texts.map((text) => ({ text, label, words: wordsOf(text) })));
}

function fit(examples: Example[], labels: number, functionWords: Set<string>): WordModel {
  const vocabulary = vocabularyOf(examples.map(({ words }) => words));
  const vectorizer = new Vectorizer(vocabulary);
  // Features are worked out again and not kept, since they would take over a kilobyte for each example.
  const lessons = examples.map(({ words, label }) => {
    const { ids, values, length } = vectorizer.vectorOf(featuresOf(words));
    return { ids: ids.slice(0, length), values: values.slice(0, length), length, label };
  });
  const weights = learnWeights(lessons, vocabulary.features.length, labels);
  return { vocabulary, weights, topics: topicsOf(examples, functionWords) };
}
