import { createRequire } from "node:module";
import { sample } from "./meanings.js";
import { wordsOf } from "./words.js";

let languages: Set<string>[] | undefined;

/** The words, such as "how" and "my", of each of the 58 languages that stopwords-iso covers. */
export function functionWordLists(): Set<string>[] {
  languages ??= Object.values<string[]>(createRequire(import.meta.url)("stopwords-iso")).map((list) => {
    return new Set(list.flatMap(wordsOf));
  });
  return languages;
}

/** The function words of the languages that these texts are written in. */
export function functionWordsOf(texts: string[][]): Set<string> {
  const lists = functionWordLists();

  let unexplained = sample(texts, 300);
  const least = unexplained.length / 10;
  const found = new Set<string>();
  for (;;) {
    const words = unexplained.flat();
    const hits = lists.map((list) => words.filter((word) => list.has(word)).length);
    const list = lists[hits.indexOf(Math.max(...hits))] as Set<string>;
    const rest = unexplained.filter((text) => text.filter((word) => list.has(word)).length <= text.length / 5);
    if (unexplained.length - rest.length <= least) return found;
    for (const word of list) found.add(word);
    unexplained = rest;
  }
}
