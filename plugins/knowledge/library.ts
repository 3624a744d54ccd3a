import { setImmediate as nextTurn } from "node:timers/promises";
import { TextIndex } from "../search/text-index.js";
import type { Hit } from "../search/top.js";
import { VectorIndex } from "../search/vector-index.js";
import { queryCounts } from "../stores/terms.js";
import type { Document } from "./documents.js";

/** One result of `knowledge`. `score` orders the results of one search. */
export type FoundPassage = { text: string; source: string; title: string; score: number };

/** How many of each ranking's best are merged, at least. */
const DEPTH = 200;
/** Each further passage of one document counts this much of the last, so that one long document does not fill the list. */
const REPEAT = 0.7;
/** Passages indexed before the event loop gets a turn. */
const SLICE = 250;

/** Scores as shares of the way from `floor` to the best one. */
function scaled(hits: Hit[], floor: number): Map<number, number> {
  const range = (hits[0]?.score ?? floor) - floor;
  return new Map(hits.map(({ id, score }) => [id, range > 0 ? (score - floor) / range : 0]));
}

/** The passages of all documents, indexed by their words, their documents' words and their vectors. */
export class Library {
  readonly #passages: { text: string; owner: number }[] = [];
  readonly #byPassage = new TextIndex();
  readonly #byDocument = new TextIndex();
  readonly #byMeaning = new VectorIndex();

  constructor(private readonly documents: Document[] = []) {}

  static async of(documents: Document[]): Promise<Library> {
    const library = new Library(documents);
    for (const [owner, { passages }] of documents.entries()) {
      let length = 0;
      for (const { text, terms, vector } of passages) {
        const id = library.#passages.push({ text, owner }) - 1;
        const words = terms.split(" ");
        length += words.length;
        library.#byPassage.add(id, words);
        library.#byDocument.add(owner, words, length);
        if (vector) library.#byMeaning.add(id, vector);
        if (id % SLICE === 0) await nextTurn();
      }
    }
    return library;
  }

  get size(): number {
    return this.#passages.length;
  }

  /** A passage's own words and its whole document's count equally, and together as much as its meaning. */
  search(text: string, vector: number[] | undefined, limit: number): FoundPassage[] {
    const [query, depth] = [queryCounts(text), Math.max(DEPTH, limit)];
    const byPassage = scaled(this.#byPassage.search(query, depth), 0);
    const byDocument = scaled(this.#byDocument.search(query, depth), 0);
    const nearest = vector ? this.#byMeaning.search(vector, depth) : [];
    // Cosines have no common zero, so they are measured from the worst that was found.
    const byMeaning = scaled(nearest, nearest.at(-1)?.score ?? 0);

    const candidates = [...new Set([...byPassage.keys(), ...byMeaning.keys()])].map((id) => {
      const { text, owner } = this.#passages[id] as { text: string; owner: number };
      const byWords = ((byPassage.get(id) ?? 0) + (byDocument.get(owner) ?? 0)) / 2;
      return { text, owner, score: vector ? (byWords + (byMeaning.get(id) ?? 0)) / 2 : byWords };
    });
    const weights = new Map<number, number>();
    return candidates
      .sort((a, b) => b.score - a.score)
      .map(({ text, owner, score }) => {
        const { source, title } = this.documents[owner] as Document;
        const weight = weights.get(owner) ?? 1;
        weights.set(owner, weight * REPEAT);
        return { text, source, title, score: score * weight };
      })
      .sort((a, b) => b.score - a.score)
      .slice(0, limit);
  }
}
