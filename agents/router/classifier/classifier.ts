import { cuesOf, familiarity } from "./familiarity.js";
import { featuresOf, type Vocabulary, vectorOf } from "./features.js";
import { score, softmax } from "./softmax.js";
import type { Examples, Trained } from "./train.js";
import { hashOf, isTopical, wordsOf } from "./words.js";

/** `probability` compares a label with the others; `confidence` also weighs whether the text is about any of them. */
export type Guess = { label: string; probability: number; confidence: number };

/** How many of a label's examples are searched for the nearest. */
const SEARCHED = 1000;

export class Classifier {
  readonly labels: string[];
  private readonly vocabulary: Vocabulary;
  private readonly known: Set<number>[];
  private readonly scores: Float64Array;
  private readonly searchable = new Map<string, { text: string; stems: number[] }[]>();

  constructor(
    private readonly examples: Examples,
    private readonly model: Trained,
  ) {
    this.labels = [...examples.keys()];
    const ids = new Map(Array.from(model.features, (feature, id) => [feature, id]));
    this.vocabulary = { ids, rarity: model.rarity, unseen: model.unseen };
    this.known = model.known.map((keys) => new Set(keys));
    this.scores = new Float64Array(examples.size);
  }

  /** Every label, the most likely first. */
  rank(text: string): Guess[] {
    const { model, scores } = this;
    const words = wordsOf(text);
    const vector = vectorOf(featuresOf(words), this.vocabulary);
    score(model.weights, vector, vector.ids.length, scores);
    softmax(scores);
    const familiar = this.familiarityOf(words, scores.indexOf(Math.max(...scores)));
    const guesses = this.labels.map((label, i) => {
      const probability = scores[i] as number;
      return { label, probability, confidence: Math.round(probability * familiar * 1e6) / 1e6 };
    });
    return guesses.sort((a, b) => b.probability - a.probability);
  }

  /** From 0 to 1: how far `text` keeps to what a label's examples are about. */
  familiarity(text: string, label: string): number {
    return this.familiarityOf(wordsOf(text), this.labels.indexOf(label));
  }

  /** The examples of a label that share the most with `text`. */
  nearest(text: string, label: string, count: number): string[] {
    const wanted = new Map(wordsOf(text).map((word) => [stemOf(word), isTopical(word) ? 1 : 0.2]));
    return this.examplesOf(label)
      .map(({ text, stems }) => {
        const shared = stems.reduce((sum, stem) => sum + (wanted.get(stem) ?? 0), 0);
        return { text, likeness: shared / Math.sqrt(stems.length + 1) };
      })
      .sort((a, b) => b.likeness - a.likeness)
      .slice(0, count)
      .map((example) => example.text);
  }

  private familiarityOf(words: string[], label: number): number {
    const known = this.known[label] as Set<number>;
    return familiarity(cuesOf(words), (key) => known.has(key), this.model.usualShare);
  }

  private examplesOf(label: string): { text: string; stems: number[] }[] {
    let examples = this.searchable.get(label);
    if (!examples) {
      const texts = [...new Set(this.examples.get(label))];
      const every = Math.ceil(texts.length / SEARCHED);
      const sample = texts.filter((_, i) => i % every === 0);
      examples = sample.map((text) => ({ text, stems: [...new Set(wordsOf(text).map(stemOf))] }));
      this.searchable.set(label, examples);
    }
    return examples;
  }
}

function stemOf(word: string): number {
  return hashOf(word, 5);
}
