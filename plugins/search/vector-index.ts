import { type Hit, top } from "./top.js";

export type Vector = number[] | Float32Array;

/** Up to this many numbers in all, a search compares every vector exactly. */
const EXACT_NUMBERS = 4_000_000;
/** A larger search compares this many of the likeliest vectors exactly. */
const CANDIDATES = 1000;

export function dot(a: Vector, b: Vector): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] as number) * (b[i] as number);
  return sum;
}

/** Finds the nearest of many vectors of length 1, all with the same dimensions. They are added with ascending ids. */
export class VectorIndex {
  readonly #vectors: (Vector | undefined)[] = [];
  #sketches: Sketches | undefined;
  #count = 0;

  add(id: number, vector: Vector): void {
    while (this.#vectors.length < id) this.#vectors.push(undefined);
    this.#vectors[id] = vector;
    if (this.#sketches) this.#sketches.add(id, vector);
    else if (++this.#count * vector.length > EXACT_NUMBERS) this.#sketches = new Sketches(this.#vectors, vector.length);
  }

  remove(id: number): void {
    if (id < this.#vectors.length) this.#vectors[id] = undefined;
  }

  /** Scores are exact cosines, also when the candidates were chosen by their sketches. */
  search(query: Vector, limit: number): Hit[] {
    const vectors = this.#vectors;
    const estimates = this.#sketches?.estimate(query, vectors);
    const candidates = estimates ? top(estimates, CANDIDATES + limit).map(({ id }) => id) : vectors.keys();
    const scores = new Float64Array(vectors.length).fill(-Infinity);
    for (const id of candidates) {
      const vector = vectors[id];
      if (vector) scores[id] = dot(query, vector);
    }
    return top(scores, limit);
  }
}

/**
 * One bit for each dimension of each vector: whether it is above the mean there. With r = v - mean, the product q·v is
 * (q - mean)·r + mean·v plus a constant, and r is estimated by its signs times a scale.
 */
class Sketches {
  readonly #mean: Float32Array;
  readonly #words: number;
  readonly #scales: number[] = [];
  readonly #offsets: number[] = [];
  #signs = new Int32Array(0);

  constructor(vectors: (Vector | undefined)[], dimensions: number) {
    const live = vectors.filter((vector) => vector !== undefined);
    this.#mean = new Float32Array(dimensions).map(
      (_, i) => live.reduce((sum: number, vector) => sum + (vector[i] as number), 0) / live.length,
    );
    this.#words = Math.ceil(dimensions / 32);
    for (const [id, vector] of vectors.entries()) if (vector) this.add(id, vector);
  }

  add(id: number, vector: Vector): void {
    const start = id * this.#words;
    if (start + this.#words > this.#signs.length) {
      const grown = new Int32Array(2 * (start + this.#words));
      grown.set(this.#signs);
      this.#signs = grown;
    }
    const [signs, mean] = [this.#signs, this.#mean];
    let [squares, magnitudes] = [0, 0];
    for (let i = 0; i < vector.length; i++) {
      const residue = (vector[i] as number) - (mean[i] as number);
      signs[start + (i >> 5)] = (signs[start + (i >> 5)] as number) | (Number(residue > 0) << (i & 31));
      squares += residue * residue;
      magnitudes += Math.abs(residue);
    }
    this.#scales[id] = squares / (magnitudes || 1);
    this.#offsets[id] = dot(mean, vector);
  }

  estimate(query: Vector, vectors: (Vector | undefined)[]): Float64Array {
    const [words, signs, sums] = [this.#words, this.#signs, this.#sumsByByte(query)];
    const estimates = new Float64Array(vectors.length).fill(-Infinity);
    for (let id = 0; id < vectors.length; id++) {
      if (!vectors[id]) continue;
      let sum = 0;
      for (let i = 0; i < words; i++) {
        const word = signs[id * words + i] as number;
        const at = i << 10;
        const low = (sums[at | (word & 255)] as number) + (sums[at | 256 | ((word >>> 8) & 255)] as number);
        const high = (sums[at | 512 | ((word >>> 16) & 255)] as number) + (sums[at | 768 | (word >>> 24)] as number);
        sum += low + high;
      }
      estimates[id] = sum * (this.#scales[id] as number) + (this.#offsets[id] as number);
    }
    return estimates;
  }

  /** For each byte of a sketch and each of its 256 values, the product of those signs with the query. */
  #sumsByByte(query: Vector): Float32Array {
    const centred = this.#mean.map((mean, i) => (query[i] as number) - mean);
    return new Float32Array(this.#words * 4 * 256).map((_, at) => {
      let sum = 0;
      for (let bit = 0; bit < 8; bit++) sum += (centred[(at >> 8) * 8 + bit] ?? 0) * ((at >> bit) & 1 ? 1 : -1);
      return sum;
    });
  }
}
