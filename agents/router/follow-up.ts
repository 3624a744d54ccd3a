import { functionWordLists } from "./classifier/function-words.js";
import { wordsOf } from "./classifier/words.js";

/** Anything longer says more than "yes" or an id. */
const LONGEST = 120;
/** The lists of function words are generous: "my computer does not work" is made of them. */
const MOST_WORDS = 4;
const ID = /[a-z\d#-]*\d[a-z\d#-]*/gi;
/** Nouns that only say what kind of id follows. */
const ID_KIND = /\b(order|invoice|ticket|account|booking|case|ref|reference|number|code)\b|订单|单号|编号|号码?/gi;
const QUESTION = /[?？哪吗怎]|\b(where|wheres|when|what|whats|why|how)\b/i;
/** Thanks and assent, which the lists leave out. */
const COURTESY = /\b(gracias|merci|oui|bitte|danke|grazie|obrigad[oa])\b|спасибо|谢/gi;

/** Whether a message has no subject of its own, as with "yes please". */
export function isBare(text: string): boolean {
  if (text.length > LONGEST) return false;
  const words = wordsOf(text.replace(COURTESY, " ")).filter((word) => /\p{L}|\p{Extended_Pictographic}/u.test(word));
  return words.length <= MOST_WORDS && functionWordLists().some((list) => words.every((word) => list.has(word)));
}

/** Whether a message only supplies an id. "It's order A-1042" answers whoever asked, however much it suggests orders. */
export function suppliesId(text: string): boolean {
  if (text.length > LONGEST || !/\d{3}/.test(text) || QUESTION.test(text)) return false;
  return isBare(text.replace(ID, " ").replace(ID_KIND, " "));
}
