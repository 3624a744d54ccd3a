import type { Vector } from "./features.js";

/** The share of features hidden at each step, so that no label leans on a few of them. */
const DROPOUT = 0.6;
/** How far the right label must lead before an example stops teaching. */
const MARGIN = 3;
/** The first step is this divided by the number of passes, within bounds: many small steps even out the dropout. */
const LEARNING = { total: 56, least: 1.5, most: 4 };
/** A feature gets a weight for a label only after an error this large, so the model grows with the examples alone. */
const NOTABLE = 0.1;
/** An example with a smaller error changes nothing. */
const NEGLIGIBLE = 0.01;
/** Smaller weights are left out of the finished model. */
const SLIGHT = 0.05;

/** A sparse matrix. The weights of feature `f`, and the labels that they are for, lie from `starts[f]` to `ends[f]`. */
export type Weights = { starts: Int32Array; ends: Int32Array; labels: Int32Array; values: Float32Array };

export type Lesson = Vector & { label: number };

/** Writes each label's score into `scores`. */
export function score({ starts, ends, labels, values }: Weights, vector: Vector, scores: Float64Array): void {
  scores.fill(0);
  for (let i = 0; i < vector.length; i++) {
    const id = vector.ids[i] as number;
    const x = vector.values[i] as number;
    for (let at = starts[id] as number, end = ends[id] as number; at < end; at++) {
      (scores[labels[at] as number] as number) += (values[at] as number) * x;
    }
  }
}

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
  const learner = new Learner(lessons, features, labels);
  const order = [...lessons];
  for (let pass = 0; pass < passes; pass++) {
    learner.shuffle(order);
    for (const [i, lesson] of order.entries()) learner.learn(lesson, rate * (1 - (pass + i / order.length) / passes));
  }
  return compact(learner.weights);
}

class Learner {
  readonly weights: Weights;
  /** Where each feature's room for weights ends, and where the room that no feature has begins. */
  private readonly limits: Int32Array;
  private used = 0;
  private readonly errors: Float64Array;
  /** Added while learning only, so that a label is not preferred for having more examples. */
  private readonly priors: Float64Array;
  private readonly kept: Vector;
  /** For each label, the last visit to a feature that found a weight for it. */
  private readonly seen: Float64Array;
  private visit = 0;
  private seed = 1;

  constructor(lessons: Lesson[], features: number, labels: number) {
    const ids = () => new Int32Array(features);
    this.weights = { starts: ids(), ends: ids(), labels: ids(), values: new Float32Array(features) };
    this.limits = ids();
    this.kept = { ids: ids(), values: new Float32Array(features), length: 0 };
    this.errors = new Float64Array(labels);
    this.seen = new Float64Array(labels);
    const sizes = new Float64Array(labels);
    for (const { label } of lessons) (sizes[label] as number)++;
    this.priors = sizes.map(Math.log);
  }

  shuffle(items: unknown[]): void {
    for (let i = items.length - 1; i > 0; i--) {
      const j = Math.floor(this.random() * (i + 1));
      [items[i], items[j]] = [items[j], items[i]];
    }
  }

  learn({ ids, values, length, label }: Lesson, rate: number): void {
    const { errors, priors, kept } = this;
    let count = 0;
    for (let i = 0; i < length; i++) {
      if (this.random() < DROPOUT) continue;
      kept.ids[count] = ids[i] as number;
      kept.values[count++] = (values[i] as number) / (1 - DROPOUT);
    }
    kept.length = count;
    score(this.weights, kept, errors);
    for (let k = 0; k < errors.length; k++) (errors[k] as number) += priors[k] as number;
    (errors[label] as number) -= MARGIN;
    softmax(errors);
    (errors[label] as number) -= 1;
    if (-(errors[label] as number) < NEGLIGIBLE) return;
    const notable = [label];
    for (let k = 0; k < errors.length; k++) if ((errors[k] as number) > NOTABLE) notable.push(k);
    for (let i = 0; i < count; i++) this.adjust(kept.ids[i] as number, -rate * (kept.values[i] as number), notable);
  }

  private adjust(feature: number, step: number, notable: number[]): void {
    const { errors, seen } = this;
    const { starts, ends, labels, values } = this.weights;
    const visit = ++this.visit;
    for (let at = starts[feature] as number, end = ends[feature] as number; at < end; at++) {
      const label = labels[at] as number;
      (values[at] as number) += step * (errors[label] as number);
      seen[label] = visit;
    }
    for (const label of notable)
      if (seen[label] !== visit) this.append(feature, label, step * (errors[label] as number));
  }

  private append(feature: number, label: number, value: number): void {
    const { weights } = this;
    if (weights.ends[feature] === this.limits[feature]) this.relocate(feature);
    const at = (weights.ends[feature] as number)++;
    weights.labels[at] = label;
    weights.values[at] = value;
  }

  /** Moves a feature's weights to where they have twice the room. */
  private relocate(feature: number): void {
    const { weights, used } = this;
    const [start, end] = [weights.starts[feature] as number, weights.ends[feature] as number];
    this.used += Math.min(2 * (end - start) || 4, this.errors.length);
    if (this.used > weights.values.length) {
      const { labels, values } = weights;
      weights.labels = new Int32Array(2 * this.used);
      weights.values = new Float32Array(2 * this.used);
      weights.labels.set(labels);
      weights.values.set(values);
    }
    weights.labels.copyWithin(used, start, end);
    weights.values.copyWithin(used, start, end);
    weights.starts[feature] = used;
    weights.ends[feature] = used + end - start;
    this.limits[feature] = this.used;
  }

  private random(): number {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) | 0;
    return (this.seed >>> 0) / 2 ** 32;
  }
}

/** Drops slight weights and the gaps between features. */
function compact({ starts, ends, labels, values }: Weights): Weights {
  const kept = { labels: new Int32Array(labels.length), values: new Float32Array(values.length) };
  let used = 0;
  for (let feature = 0; feature < starts.length; feature++) {
    const start = starts[feature] as number;
    starts[feature] = used;
    for (let at = start; at < (ends[feature] as number); at++) {
      if (Math.abs(values[at] as number) < SLIGHT) continue;
      kept.labels[used] = labels[at] as number;
      kept.values[used++] = values[at] as number;
    }
    ends[feature] = used;
  }
  return { starts, ends, labels: kept.labels.slice(0, used), values: kept.values.slice(0, used) };
}
