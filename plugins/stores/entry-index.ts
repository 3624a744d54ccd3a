import { TextIndex } from "../search/text-index.js";
import type { Hit } from "../search/top.js";
import { type Vector, VectorIndex } from "../search/vector-index.js";

/** A search of fewer records than this reads them all, which is quick and keeps nothing in memory. */
export const MIN_INDEXED = 5000;

export type Ranked<T> = { entry: T; score: number };

/** The searchable records of one space and those below it. They are added in the order of their revisions. */
export class EntryIndex<T> {
  readonly #entries: T[] = [];
  readonly #ids = new Map<T, number>();
  readonly #texts = new TextIndex();
  readonly #byDimensions = new Map<number, VectorIndex>();

  get size(): number {
    return this.#entries.length;
  }

  /** Removed records keep their room, so an index that holds mostly those should be built again. */
  get isWasteful(): boolean {
    return this.#entries.length > 2 * this.#ids.size;
  }

  add(entry: T, terms: string[] | undefined, vector: Vector | undefined): void {
    const id = this.#entries.push(entry) - 1;
    this.#ids.set(entry, id);
    if (terms) this.#texts.add(id, terms);
    if (!vector) return;
    const vectors = this.#byDimensions.get(vector.length) ?? new VectorIndex();
    this.#byDimensions.set(vector.length, vectors);
    vectors.add(id, vector);
  }

  remove(entry: T): void {
    const id = this.#ids.get(entry);
    if (id === undefined) return;
    this.#ids.delete(entry);
    this.#texts.remove(id);
    for (const vectors of this.#byDimensions.values()) vectors.remove(id);
  }

  byText(terms: string[], limit: number): Ranked<T>[] {
    return this.#ranked(this.#texts.search(new Map(terms.map((term) => [term, 1])), limit));
  }

  nearest(vector: number[], limit: number): Ranked<T>[] {
    return this.#ranked(this.#byDimensions.get(vector.length)?.search(vector, limit) ?? []);
  }

  #ranked(hits: Hit[]): Ranked<T>[] {
    return hits.map(({ id, score }) => ({ entry: this.#entries[id] as T, score }));
  }
}
