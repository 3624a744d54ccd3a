import { isTopical, wordsOf } from "./classifier/words.js";

/** Anything longer says more than "yes" or an id. */
const LONGEST = 120;
const ID = /[a-z\d#-]*\d[a-z\d#-]*/gi;
/** Nouns that only say what kind of id follows. */
const ID_KIND = /\b(order|invoice|ticket|account|booking|case|ref|reference|number|code)\b|订单|单号|编号|号码?/gi;
const QUESTION = /[?？哪吗怎]|\b(where|wheres|when|what|whats|why|how)\b/i;

/** Whether a message has no subject of its own, as with "yes please". */
export function isBare(text: string): boolean {
  return text.length <= LONGEST && !wordsOf(text).some(isTopical);
}

/** Whether a message only supplies an id. "It's order A-1042" answers whoever asked, however much it suggests orders. */
export function suppliesId(text: string): boolean {
  if (text.length > LONGEST || !/\d{3}/.test(text) || QUESTION.test(text)) return false;
  return isBare(text.replace(ID, " ").replace(ID_KIND, " "));
}
