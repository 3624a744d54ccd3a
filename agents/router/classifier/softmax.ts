import type { Vector } from "./features.js";

/** The share of features hidden at each step, so that no label leans on a few of them. */
const DROPOUT = 0.65;
/** How far the right label must lead before an example stops teaching. */
const MARGIN = 3;
const LEARNING_RATE = 3;
/** Errors below this change no weights, which spares nearly all labels at nearly every step. */
const NEGLIGIBLE = 0.005;

/** Writes each label's score for the first `length` features into `scores`. `weights` has one row for each feature. */
export function score(weights: Float32Array, { ids, values }: Vector, length: number, scores: Float64Array): void {
  const labels = scores.length;
  scores.fill(0);
  // Two rows a pass halve the traffic to `scores`, and this loop is most of the training time.
  for (let i = 0; i < length; i += 2) {
    const paired = i + 1 < length;
    const first = (ids[i] as number) * labels;
    const second = paired ? (ids[i + 1] as number) * labels : first;
    const x = values[i] as number;
    const y = paired ? (values[i + 1] as number) : 0;
    for (let k = 0; k < labels; k++) {
      (scores[k] as number) += (weights[first + k] as number) * x + (weights[second + k] as number) * y;
    }
  }
}

/** Turns scores into probabilities, in place. */
export function softmax(scores: Float64Array): void {
  let top = -Infinity;
  let sum = 0;
  for (let k = 0; k < scores.length; k++) top = Math.max(top, scores[k] as number);
  for (let k = 0; k < scores.length; k++) {
    scores[k] = Math.exp((scores[k] as number) - top);
    sum += scores[k] as number;
  }
  for (let k = 0; k < scores.length; k++) (scores[k] as number) /= sum;
}

/** Learns one softmax layer by stochastic gradient descent. It is seeded: the same examples give the same weights. */
export class Learner {
  readonly weights: Float32Array;
  private readonly scores: Float64Array;
  /** Added while learning only, so that a label is not preferred for having more examples. */
  private readonly priors: Float64Array;
  private readonly kept: Vector;
  private seed = 1;

  constructor(features: number, examplesPerLabel: number[]) {
    this.weights = new Float32Array(features * examplesPerLabel.length);
    this.scores = new Float64Array(examplesPerLabel.length);
    this.priors = Float64Array.from(examplesPerLabel, Math.log);
    this.kept = { ids: new Int32Array(features), values: new Float32Array(features) };
  }

  shuffle(items: unknown[]): void {
    for (let i = items.length - 1; i > 0; i--) {
      const j = Math.floor(this.random() * (i + 1));
      [items[i], items[j]] = [items[j], items[i]];
    }
  }

  /** `progress` runs from 0 to 1 over the training, and the steps shrink with it. */
  learn({ ids, values }: Vector, label: number, progress: number): void {
    const { weights, scores, priors, kept } = this;
    let length = 0;
    for (let i = 0; i < ids.length; i++) {
      if (this.random() < DROPOUT) continue;
      kept.ids[length] = ids[i] as number;
      kept.values[length++] = (values[i] as number) / (1 - DROPOUT);
    }
    score(weights, kept, length, scores);
    for (let k = 0; k < scores.length; k++) (scores[k] as number) += priors[k] as number;
    (scores[label] as number) -= MARGIN;
    softmax(scores);
    for (let k = 0; k < scores.length; k++) {
      const error = (k === label ? 1 : 0) - (scores[k] as number);
      if (Math.abs(error) < NEGLIGIBLE) continue;
      const step = error * LEARNING_RATE * (1 - progress);
      for (let i = 0; i < length; i++) {
        (weights[(kept.ids[i] as number) * scores.length + k] as number) += step * (kept.values[i] as number);
      }
    }
  }

  private random(): number {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) | 0;
    return (this.seed >>> 0) / 2 ** 32;
  }
}
