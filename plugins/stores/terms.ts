/** Scripts that put no space between words, or join particles to them. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\u30fc\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
const RUNS = new RegExp(String.raw`([${UNSPACED}]{1,4096})|(?:(?![${UNSPACED}])[\p{L}\p{N}\p{M}]){1,64}`, "gu");

const MAX_QUERY_TERMS = 256;

/** Folds the common English endings, so that "allergies" finds "allergy" and "moved" finds "moving". */
function stem(word: string): string {
  if (!/^[a-z]{4,}$/.test(word)) return word;
  return word
    .replace(/(?<=..)ie[sd]$/, "y")
    .replace(/(?<![su])s$/, "")
    .replace(/(?<=[aeiouy].*[^e])(?:ing|ed)$/, "")
    .replace(/(?<=..)([bgmnpt])\1$/, "$1")
    .replace(/(?<=...)e$/, "");
}

/**
 * Returns a text's search terms: its words, or in unspaced scripts each character and each pair. A term holds no ASCII
 * punctuation, so it is never query syntax. Stores keep terms, so a change here changes their format.
 */
export function termsOf(text: string): string[] {
  const folded = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|\p{Variation_Selector}/gu, "")
    .normalize("NFC");
  const terms: string[] = [];
  for (const [run, unspaced] of folded.matchAll(RUNS)) {
    if (!unspaced) terms.push(stem(run));
    let previous = "";
    for (const character of unspaced ?? "") {
      terms.push(character);
      if (previous) terms.push(previous + character);
      previous = character;
    }
  }
  return terms;
}

const COMMON = new Set(
  termsOf(`a about am an and are as at be but by can could did do does for from had has have how i if in is it its me my
    of on or our s so t that the their them there they this to was we were what when where which who why will with would
    you your 的 了 是 我 你 他 她 它 们 吗 呢 吧 啊 在 有 和 就 也 都 这 那 个 一 不 什么 我的 我们`),
);

/** The distinct terms to look for. The commonest words count only when there are no others. */
export function queryTerms(text: string): string[] {
  return [...queryCounts(text).keys()];
}

/** Gives the terms of `queryTerms`, each with the number of times that the text has it. */
export function queryCounts(text: string): Map<string, number> {
  const all = termsOf(text);
  const telling = all.filter((term) => !COMMON.has(term));
  const counts = new Map<string, number>();
  for (const term of telling.length ? telling : all) {
    if (counts.size < MAX_QUERY_TERMS || counts.has(term)) counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  return counts;
}
