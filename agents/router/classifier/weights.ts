import type { Vector } from "./features.js";

/** A row that needs room for this share of the labels gets them all, since a full row is quicker to read. */
const FULL_FROM = 0.4;
/** Shorter rows are read one at a time, even when they are full. */
const WIDE = 8;
/** Smaller weights are left out of the finished model. */
const SLIGHT = 0.05;

/**
 * A sparse matrix. The weights of feature `f`, and the labels that they are for, lie from `starts[f]` to `ends[f]`.
 * A full row has its labels in order.
 */
export type Weights = { starts: Int32Array; ends: Int32Array; labels: Int32Array; values: Float32Array };

/** Writes each label's score into `scores`. This is most of the training time. */
export function score({ starts, ends, labels, values }: Weights, vector: Vector, scores: Float64Array): void {
  const count = scores.length;
  scores.fill(0);
  let full = 0;
  for (let i = 0; i < vector.length; i++) {
    const id = vector.ids[i] as number;
    const x = vector.values[i] as number;
    const start = starts[id] as number;
    const end = ends[id] as number;
    if (end - start < count || count < WIDE) {
      for (let at = start; at < end; at++) (scores[labels[at] as number] as number) += (values[at] as number) * x;
      continue;
    }
    fullStarts[full] = start;
    fullFactors[full++] = x;
    if (full < 4) continue;
    addFullRows(values, scores);
    full = 0;
  }
  if (full === 0) return;
  fullStarts.fill(0, full);
  fullFactors.fill(0, full);
  addFullRows(values, scores);
}

/** Full rows wait here to be added four at a time, which saves most of the traffic to the scores. */
const fullStarts = new Int32Array(4);
const fullFactors = new Float64Array(4);

function addFullRows(values: Float32Array, scores: Float64Array): void {
  const a = fullStarts[0] as number;
  const b = fullStarts[1] as number;
  const c = fullStarts[2] as number;
  const d = fullStarts[3] as number;
  const w = fullFactors[0] as number;
  const x = fullFactors[1] as number;
  const y = fullFactors[2] as number;
  const z = fullFactors[3] as number;
  for (let k = 0; k < scores.length; k++) {
    const first = (values[a + k] as number) * w + (values[b + k] as number) * x;
    (scores[k] as number) += first + (values[c + k] as number) * y + (values[d + k] as number) * z;
  }
}

/** Weights whose rows gain labels as they are learnt. */
export class GrowingWeights implements Weights {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  labels: Int32Array;
  values: Float32Array;
  /** Where each feature's room for weights ends, and where the room that no feature has begins. */
  private readonly limits: Int32Array;
  private used = 0;

  constructor(
    features: number,
    readonly labelCount: number,
  ) {
    this.starts = new Int32Array(features);
    this.ends = new Int32Array(features);
    this.limits = new Int32Array(features);
    this.labels = new Int32Array(8 * features);
    this.values = new Float32Array(8 * features);
  }

  isFull(feature: number): boolean {
    return (this.ends[feature] as number) - (this.starts[feature] as number) === this.labelCount;
  }

  /** Gives a feature its first weight for a label. */
  insert(feature: number, label: number, value: number): void {
    if (this.ends[feature] === this.limits[feature] && !this.isFull(feature)) this.relocate(feature);
    const at = this.isFull(feature) ? (this.starts[feature] as number) + label : (this.ends[feature] as number)++;
    this.labels[at] = label;
    this.values[at] = value;
  }

  /** Drops slight weights and the gaps between features. */
  compact(): Weights {
    const { starts, ends, labels, values } = this;
    const kept = { labels: new Int32Array(this.used), values: new Float32Array(this.used) };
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

  /** Moves a feature's weights to where they have twice the room, or a full row. */
  private relocate(feature: number): void {
    const { used, labelCount } = this;
    const start = this.starts[feature] as number;
    const length = (this.ends[feature] as number) - start;
    const wanted = 2 * length || 4;
    const isFull = wanted >= FULL_FROM * labelCount;
    this.used += isFull ? labelCount : wanted;
    if (this.used > this.values.length) this.enlarge();
    const { labels, values } = this;
    if (isFull) for (let k = 0; k < labelCount; k++) labels[used + k] = k;
    for (let i = 0; i < length; i++) {
      const label = labels[start + i] as number;
      const at = used + (isFull ? label : i);
      labels[at] = label;
      values[at] = values[start + i] as number;
    }
    this.starts[feature] = used;
    this.ends[feature] = isFull ? this.used : used + length;
    this.limits[feature] = this.used;
  }

  private enlarge(): void {
    const { labels, values } = this;
    this.labels = new Int32Array(2 * this.used);
    this.values = new Float32Array(2 * this.used);
    this.labels.set(labels);
    this.values.set(values);
  }
}
