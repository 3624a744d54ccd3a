import { createRequire } from "node:module";
import { sample } from "./sample.js";
import { isShort, wordsOf } from "./words.js";

let languages: Set<string>[] | undefined;

/** The words, such as "how" and "my", of each of the 58 languages that stopwords-iso covers. */
export function functionWordLists(): Set<string>[] {
  languages ??= Object.values<string[]>(createRequire(import.meta.url)("stopwords-iso")).map((list) => {
    return new Set(list.flatMap(wordsOf));
  });
  return languages;
}

/** Lists miss many function words, and many languages. So a short word that many labels use counts as one too. */
export function functionWordsOf(examples: { words: string[]; label: number }[]): Set<string> {
  const found = listedWordsOf(examples.map(({ words }) => words));
  const users = new Map<string, Set<number>>();
  for (const { words, label } of examples) {
    for (const word of words) {
      // One Chinese character is short whatever it means.
      if (word.length > 1 && isShort(word)) users.set(word, (users.get(word) ?? new Set<number>()).add(label));
    }
  }
  const many = Math.max(2, new Set(examples.map(({ label }) => label)).size / 4);
  for (const [word, labels] of users) if (labels.size >= many) found.add(word);
  return found;
}

/** The listed words of the languages that these texts are written in. */
function listedWordsOf(texts: string[][]): Set<string> {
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
