import type { Vector } from "./features.js";
import { GrowingWeights, score, type Weights } from "./weights.js";

/** The share of features hidden at each step, so that no label leans on a few of them. */
const DROPOUT = 0.6;
/** How far the right label must lead before an example stops teaching. */
const MARGIN = 3;
/** The first step is this divided by the number of passes, within bounds: many small steps even out the dropout. */
const LEARNING = { total: 56, least: 1.5, most: 4 };
/** A feature gets a weight for a label only after an error this large, so the model grows with the examples alone. */
const NOTABLE = 0.1;
/** An example with a smaller error changes nothing, and nor does a label with one. */
const NEGLIGIBLE = 0.005;

export type Lesson = Vector & { label: number };

/** Turns scores into probabilities, in place. */
export function softmax(scores: Float64Array): void {
  let top = -Infinity;
  let sum = 0;
  for (let k = 0; k < scores.length; k++) if ((scores[k] as number) > top) top = scores[k] as number;
  for (let k = 0; k < scores.length; k++) {
    scores[k] = Math.exp((scores[k] as number) - top);
    sum += scores[k] as number;
  }
  for (let k = 0; k < scores.length; k++) (scores[k] as number) /= sum;
}

/** Learns one softmax layer by stochastic gradient descent. It is seeded: the same lessons give the same weights. */
export function learnWeights(lessons: Lesson[], features: number, labels: number): Weights {
  // A few examples need many passes to be learnt at all; a great many need few.
  const passes = Math.ceil(Math.max(3000 / lessons.length, Math.min(36, 160_000 / lessons.length), 4));
  const rate = Math.max(LEARNING.least, Math.min(LEARNING.most, LEARNING.total / passes));
  const weights = new GrowingWeights(features, labels);
  new Learner(weights, lessons).study(lessons, passes, rate);
  return weights.compact();
}

class Learner {
  private readonly errors: Float64Array;
  /** Added while learning only, so that a label is not preferred for having more examples. */
  private readonly priors: Float64Array;
  private readonly kept: Vector;
  /** For each label, the last visit to a feature that found a weight for it. */
  private readonly seen: Float64Array;
  private visit = 0;
  private seed = 1;

  constructor(
    private readonly weights: GrowingWeights,
    lessons: Lesson[],
  ) {
    const { labelCount, starts } = weights;
    this.kept = { ids: new Int32Array(starts.length), values: new Float32Array(starts.length), length: 0 };
    this.errors = new Float64Array(labelCount);
    this.seen = new Float64Array(labelCount);
    const sizes = new Float64Array(labelCount);
    for (const { label } of lessons) (sizes[label] as number)++;
    this.priors = sizes.map(Math.log);
  }

  /** The steps shrink evenly from `rate` to nothing. */
  study(lessons: Lesson[], passes: number, rate: number): void {
    const order = [...lessons];
    for (let pass = 0; pass < passes; pass++) {
      this.shuffle(order);
      for (const [i, lesson] of order.entries()) this.learn(lesson, rate * (1 - (pass + i / order.length) / passes));
    }
  }

  private shuffle(items: unknown[]): void {
    for (let i = items.length - 1; i > 0; i--) {
      const j = Math.floor(this.random() * (i + 1));
      [items[i], items[j]] = [items[j], items[i]];
    }
  }

  private learn({ ids, values, length, label }: Lesson, rate: number): void {
    const { errors, priors, kept } = this;
    let count = 0;
    for (let i = 0; i < length; i++) {
      kept.ids[count] = ids[i] as number;
      kept.values[count] = (values[i] as number) * (1 / (1 - DROPOUT));
      // A branch here would be mispredicted half the time.
      count += +(this.random() >= DROPOUT);
    }
    kept.length = count;
    score(this.weights, kept, errors);
    for (let k = 0; k < errors.length; k++) (errors[k] as number) += priors[k] as number;
    (errors[label] as number) -= MARGIN;
    softmax(errors);
    (errors[label] as number) -= 1;
    const error = -(errors[label] as number);
    if (error < NEGLIGIBLE) return;
    const notable = [label];
    const mistaken = [label];
    for (let k = 0; k < errors.length; k++) {
      if ((errors[k] as number) > NEGLIGIBLE) mistaken.push(k);
      if ((errors[k] as number) > NOTABLE) notable.push(k);
    }
    for (let i = 0; i < count; i++) {
      const feature = kept.ids[i] as number;
      const step = -rate * (kept.values[i] as number);
      if (this.weights.isFull(feature)) this.adjustFull(feature, step, mistaken);
      else this.adjustSparse(feature, step, notable);
    }
  }

  private adjustFull(feature: number, step: number, mistaken: number[]): void {
    const { starts, values } = this.weights;
    const start = starts[feature] as number;
    for (const label of mistaken) (values[start + label] as number) += step * (this.errors[label] as number);
  }

  private adjustSparse(feature: number, step: number, notable: number[]): void {
    const { errors, seen, weights } = this;
    const { starts, ends, labels, values } = weights;
    const visit = ++this.visit;
    for (let at = starts[feature] as number, end = ends[feature] as number; at < end; at++) {
      const label = labels[at] as number;
      (values[at] as number) += step * (errors[label] as number);
      seen[label] = visit;
    }
    for (const label of notable) {
      if (seen[label] !== visit) weights.insert(feature, label, step * (errors[label] as number));
    }
  }

  private random(): number {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) | 0;
    return (this.seed >>> 0) / 2 ** 32;
  }
}
