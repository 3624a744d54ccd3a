import { type Calibration, familiarityOf, indexOfMax, probabilitiesOf } from "./calibration.js";
import { sample } from "./sample.js";
import { Scorer } from "./scorer.js";
import type { Trained } from "./train.js";
import { type Examples, type TrainingSet, textsOf } from "./training-set.js";
import { hashOf, wordsOf } from "./words.js";

/** What the classifier makes of a message. Labels are given by their place in `labels`. */
export type Prediction = {
  /** They compare the labels with each other, and add up to 1. */
  probabilities: Float64Array;
  best: number;
  /** From 0 to 1: how far the message keeps to what the best label's examples are about. */
  familiarity: number;
  /** From 0 to 1: how far the message could be about a label, however much better another fits. */
  fitOf(label: number): number;
  /** The confidence from which the best label should be trusted. */
  threshold: number;
};

/** How many of a label's examples are searched for the nearest. */
const SEARCHED = 1000;
/** A message could well be about a label whose examples have this share of its words. */
const FITTING_SHARE = 0.6;

export class Classifier {
  readonly labels: string[];
  private readonly examples: Examples;
  private readonly scorer: Scorer;
  private readonly searchable = new Map<string, { text: string; stems: number[] }[]>();

  constructor(
    { examples, embedded }: TrainingSet,
    private readonly model: Trained,
  ) {
    this.examples = examples;
    this.labels = [...examples.keys()];
    this.scorer = new Scorer(model, textsOf(examples), embedded);
  }

  predict(text: string, vector?: Float32Array): Prediction {
    const scores = this.scorer.score(wordsOf(text), vector);
    const calibration = (scores.meanings ? this.model.withMeanings : this.model.byWords) as Calibration;
    const probabilities = probabilitiesOf(scores, calibration);
    const best = indexOfMax(probabilities);
    const familiarity = familiarityOf(scores, best, calibration);
    const fitOf = (label: number) => Math.min(1, scores.knownShare(label) / FITTING_SHARE) ** 2.5;
    const { threshold } = calibration;
    return { probabilities, best, familiarity, fitOf, threshold };
  }

  /** The examples of a label that share the most with `text`. Longer words count for more. */
  nearest(text: string, label: string, count: number): string[] {
    const wanted = new Map(wordsOf(text).map((word) => [stemOf(word), Math.min(word.length, 5) ** 2]));
    return this.examplesOf(label)
      .map(({ text, stems }) => {
        const shared = stems.reduce((sum, stem) => sum + (wanted.get(stem) ?? 0), 0);
        return { text, likeness: shared / Math.sqrt(stems.length + 1) };
      })
      .sort((a, b) => b.likeness - a.likeness)
      .slice(0, count)
      .map((example) => example.text);
  }

  private examplesOf(label: string): { text: string; stems: number[] }[] {
    let examples = this.searchable.get(label);
    if (!examples) {
      const texts = sample([...new Set(this.examples.get(label))], SEARCHED);
      examples = texts.map((text) => ({ text, stems: [...new Set(wordsOf(text).map(stemOf))] }));
      this.searchable.set(label, examples);
    }
    return examples;
  }
}

function stemOf(word: string): number {
  return hashOf(word, 5);
}
