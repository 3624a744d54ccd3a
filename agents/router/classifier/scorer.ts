import { Familiarity, type Topics } from "./familiarity.js";
import { featuresOf, Vectorizer, type Vocabulary } from "./features.js";
import { type Embedded, type Meaning, Meanings } from "./meanings.js";
import { score, type Weights } from "./weights.js";

/** All that is learnt from the words of the examples. */
export type WordModel = { vocabulary: Vocabulary; weights: Weights; topics: Topics };

/** What a message's words and its embedding say of each label, before calibration. */
export type Scores = {
  words: Float64Array;
  meanings?: Meaning;
  /** The share of the message's words that the examples of a label have. */
  knownShare(label: number): number;
};

export class Scorer {
  private readonly vectorizer: Vectorizer;
  private readonly familiarity: Familiarity;
  private readonly meanings?: Meanings;

  /** `labels` holds the texts that `model` was trained on. */
  constructor(
    private readonly model: WordModel,
    private readonly labels: string[][],
    embedded?: Embedded,
  ) {
    this.vectorizer = new Vectorizer(model.vocabulary);
    this.familiarity = new Familiarity(model.topics);
    if (!embedded) return;
    const vectors = labels.map((texts) =>
      [...new Set(texts)].map((text) => embedded.vectors.get(text) as Float32Array),
    );
    this.meanings = new Meanings(vectors, embedded.baseline);
  }

  score(words: string[], vector?: Float32Array): Scores {
    const scores = new Float64Array(this.labels.length);
    score(this.model.weights, this.vectorizer.vectorOf(featuresOf(words)), scores);
    return {
      words: scores,
      meanings: vector && this.meanings?.of(vector),
      knownShare: (label) => this.familiarity.knownShare(words, label),
    };
  }
}
