import { type Hit, top } from "./top.js";

const [SATURATION, LENGTH_WEIGHT] = [1.2, 0.75];

/** A posting is one number: a text's id, and below it the term's count in this many bits. */
const COUNT_BITS = 8;
const MAX_COUNT = 2 ** COUNT_BITS - 1;

const REMOVED = -1;

/** An inverted index that ranks by BM25. Texts are added with ascending ids. */
export class TextIndex {
  readonly #postings = new Map<string, number[]>();
  readonly #lengths: number[] = [];

  /** `length` is the text's number of terms, where `terms` are only some of them. */
  add(id: number, terms: string[], length = terms.length): void {
    while (this.#lengths.length < id) this.#lengths.push(REMOVED);
    this.#lengths[id] = length;
    for (const term of terms) {
      const postings = this.#postings.get(term);
      const last = postings?.[postings.length - 1] ?? 0;
      if (!postings) this.#postings.set(term, [(id << COUNT_BITS) + 1]);
      else if (last >>> COUNT_BITS !== id) postings.push((id << COUNT_BITS) + 1);
      else if ((last & MAX_COUNT) < MAX_COUNT) postings[postings.length - 1] = last + 1;
    }
  }

  remove(id: number): void {
    if (id < this.#lengths.length) this.#lengths[id] = REMOVED;
  }

  /**
   * `query` gives each term its weight. The statistics come from the matching texts alone, so an index of just those
   * gives the same scores as an index of all.
   */
  search(query: Map<string, number>, limit: number): Hit[] {
    const lengths = this.#lengths;
    const scores = new Float64Array(lengths.length).fill(-Infinity);
    let [matches, totalLength] = [0, 0];
    const terms = [...query].map(([term, weight]) => {
      const postings = this.#postings.get(term) ?? [];
      let holders = 0;
      for (let i = 0; i < postings.length; i++) {
        const id = (postings[i] as number) >>> COUNT_BITS;
        if (lengths[id] === REMOVED) continue;
        holders++;
        if (scores[id] === 0) continue;
        scores[id] = 0;
        matches++;
        totalLength += lengths[id] as number;
      }
      return { postings, weight, holders };
    });
    const [base, perTerm] = [SATURATION * (1 - LENGTH_WEIGHT), (SATURATION * LENGTH_WEIGHT * matches) / totalLength];
    for (const { postings, weight, holders } of terms) {
      const gain = weight * Math.log((matches + 1) / (holders + 0.5)) * (SATURATION + 1);
      for (let i = 0; i < postings.length; i++) {
        const id = (postings[i] as number) >>> COUNT_BITS;
        const count = (postings[i] as number) & MAX_COUNT;
        // A removed text's score is -Infinity, and stays so.
        scores[id] = (scores[id] as number) + (gain * count) / (count + base + perTerm * (lengths[id] as number));
      }
    }
    return top(scores, limit);
  }
}
