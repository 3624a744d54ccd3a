/** A message's subject shows early, and a cap keeps a huge one cheap. */
const MAX_TEXT = 2000;

/** Scripts in which one character carries about as much as a word. */
const DENSE = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}";
const WORD = new RegExp(`[${DENSE}]|(?:(?![${DENSE}])[\\p{L}\\p{M}\\p{N}])+|[\\p{S}?]`, "gu");
const ASCII_WORD = /[a-z\d]+|[$+<=>^`|~?]/g;
const ONE_DENSE = new RegExp(`^[${DENSE}]$`, "u");
const UNSPACED = /[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]+/gu;

/** Words that any message may hold, whatever it is about. */
const FUNCTION_WORDS = new Set(
  [
    "a about after again all also am an and any anything are as at be because been before being best but by can cannot",
    "cant could did didnt do does doesnt doing dont for from get give go going good got had has hasnt have havent he",
    "hello help her here hey hi him his how i id if im in into is isnt it its ive just know let like long make many",
    "may me might more most much must my need new no not now of off ok okay on one only or our out over please really",
    "she should so some something still sure take tell than thank thanks that thats the their them then there these",
    "they this those to too up us very want was wasnt way we were what whats when where wheres which while who why",
    "will with wont would yes yet you your",
    "al como con cual cuando de del donde el en es esta favor gracias hola la las lo los mi para por puedo que quiero",
    "se si su un una y ao com da dos em eu meu minha nao o onde os posso qual quero um uma che di il mia mio non sono",
    "au avec bonjour ce dans des du est et je le les ma merci mes mon ne ou oui pas peux pour quel quelle sur une vous",
    "bitte danke das dem der die ein eine einen fur ich ist ja kann mein meine mir mit nicht sie und von wie wo zu",
    "в вы где да и как мне мои моя можно на не нет по почему с у хочу что это я",
  ]
    .flatMap((line) => line.split(" "))
    .concat([
      ..."的了吗呢吧啊呀我你您他她它们是在有和与就都也还这那哪个些什么怎样如何为请帮给想要能可以会不没一下好很谢多少几谁里",
    ])
    .concat([..."のはがをにでともかすまたいしてくださんっ은는이가을를에요다습니"]),
);

let segmenter: Intl.Segmenter | undefined;

/** The words of a text in any script, without letter case or accents. Chinese gives one for each character. */
export function wordsOf(text: string): string[] {
  const start = text.slice(0, MAX_TEXT).toLowerCase().replace(/['’]/g, "");
  if (!/[^\0-\x7f]/.test(start)) return start.match(ASCII_WORD) ?? [];
  const plain = start
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
  return plain.replace(UNSPACED, addSpaces).match(WORD) ?? [];
}

function addSpaces(run: string): string {
  segmenter ??= new Intl.Segmenter("en", { granularity: "word" });
  return Array.from(segmenter.segment(run), ({ segment }) => segment).join(" ");
}

/** Whether a word says what a message is about. Numbers do not: they are mostly ids and amounts. */
export function isTopical(word: string): boolean {
  return !FUNCTION_WORDS.has(word) && /\p{L}|\p{Extended_Pictographic}/u.test(word);
}

export function isDense(word: string): boolean {
  return word.length <= 2 && ONE_DENSE.test(word);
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
