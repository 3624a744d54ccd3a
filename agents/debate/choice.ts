import { isJsonObject, type Json } from "../../protocol/json.js";
import { asText } from "../loop/text.js";

/** "(B) Paris", "B) Paris", "B: Paris" and "B. 42" can be nothing but a choice. */
const LABELLED = /^(?:\(([A-Z])\)|([A-Z])[):]|([A-Z])\.(?= [\d$(]| *\n))[.,:*]*\s/;
/** These forms are ambiguous: "B. Paris" looks like "J. Smith", and "B (Paris)" like "C (the language)". */
const PERHAPS_LABELLED = /^([A-Z])\**(?:\.\**\s+(?![a-z]|[A-Z]\.)|\s+[-–—(]|,\s|\s*\n|\s*选?项)/;
/** Matches several choices at once: "(A) and (C)", "A, C", or a list of the choices. */
const SECOND_LABEL = /^\s*(?:(?:and|or) \(?[A-Z]\b|\([A-Z]\)|[A-Z](?:$|,| and | or ))|\n[ *]*\(?[A-Z][.):] /;
const LABEL_IN_QUESTION = /(?:\b|\\n|_)([A-Z])(?:[.):、．）]|":)/gi;
const ENDS_IN_LABEL = /\b[A-Z](?:[.):] |":")$/;

/** Returns the letter of a choice such as "B. Paris". If the letter could be an initial, the question must offer it. */
export function labelledChoice(text: string, question: Json): string | undefined {
  const certain = LABELLED.exec(text);
  const match = certain ?? PERHAPS_LABELLED.exec(text);
  if (!match || SECOND_LABEL.test(text.slice(match[0].length))) return undefined;
  const letter = match.slice(1).find(Boolean) as string;
  return certain || isOffered(letter, text, question) ? letter : undefined;
}

function isOffered(letter: string, text: string, question: Json): boolean {
  const asked = asText(question);
  // "A. Lincoln" may itself be the text of a choice, as in "(C) A. Lincoln".
  const at = asked.indexOf(text);
  if (at > 0 && ENDS_IN_LABEL.test(asked.slice(Math.max(0, at - 5), at))) return false;
  const needed = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"].filter((each) => each <= letter || each === "B");
  const labels = new Set(Array.from(asked.matchAll(LABEL_IN_QUESTION), (match) => match[1]?.toUpperCase()));
  if (needed.every((each) => labels.has(each))) return true;
  const listed = isJsonObject(question) && (question.options ?? question.choices);
  return Array.isArray(listed) && listed.length >= needed.length && !listed.includes(text);
}
