/** A message's subject shows early, and a cap keeps a huge one cheap. */
const MAX_TEXT = 2000;

/** Scripts in which one character carries about as much as a word. */
const DENSE = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}";
const WORD = new RegExp(`[${DENSE}]|(?:(?![${DENSE}])[\\p{L}\\p{M}\\p{N}])+|[\\p{S}?]`, "gu");
const ASCII_WORD = /[a-z\d]+|[$+<=>^`|~?]/g;
const UNSPACED = /[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]+/gu;

/** Accents, Hebrew and Arabic vowel marks, the Devanagari dot, and characters that only shape a word. */
const OPTIONAL = /[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670\u06d6-\u06ed\u093c]|[\u0640\p{Cf}]/gu;
/** Letters that writers and keyboards exchange freely, each with the one that stands for both. */
const VARIANTS: Record<string, string> = {
  ك: "ک",
  ي: "ی",
  ى: "ی",
  ة: "ه",
  ە: "ه",
  ٱ: "ا",
  "؟": "?",
  "\u0901": "\u0902",
};
const VARIANT = new RegExp(Object.keys(VARIANTS).join("|"), "g");

let segmenter: Intl.Segmenter | undefined;

/** The words of a text in any script, without letter case or accents. Chinese gives one for each character. */
export function wordsOf(text: string): string[] {
  const start = text.slice(0, MAX_TEXT).toLowerCase().replace(/['’]/g, "");
  if (!/[^\0-\x7f]/.test(start)) return start.match(ASCII_WORD) ?? [];
  const plain = start
    .normalize("NFKD")
    .replace(OPTIONAL, "")
    .replace(VARIANT, (letter) => VARIANTS[letter] as string)
    .normalize("NFC");
  return plain.replace(UNSPACED, addSpaces).match(WORD) ?? [];
}

function addSpaces(run: string): string {
  segmenter ??= new Intl.Segmenter("en", { granularity: "word" });
  return Array.from(segmenter.segment(run), ({ segment }) => segment).join(" ");
}

/** In any language the commonest words are the shortest. Vowel signs are not counted. */
export function isShort(word: string): boolean {
  return word.length <= 2 || (word.charCodeAt(0) > 0x7f && word.replace(/\p{M}/gu, "").length <= 2);
}

export function mix(hash: number, value: number): number {
  const mixed = Math.imul(hash ^ value, 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}

/** Hashes the first `length` characters of a word, which stand in for its stem. */
export function hashOf(word: string, length = word.length): number {
  let hash = 7;
  for (let i = 0; i < length && i < word.length; i++) hash = mix(hash, word.charCodeAt(i));
  return hash;
}
