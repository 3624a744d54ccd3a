import { isJsonObject, type Json } from "../../protocol/json.js";

/** What a reply comes down to. Two answers with the same `key` count as one; `value` is how it is shown. */
export type Answer = { key: string; value: Json };

/** `true` looks for the usual ways of stating an answer, `false` takes the whole reply. A pattern must be global. */
export type Extract = boolean | RegExp;

const ONE_WORD = /^[A-Za-z0-9]+$/;
const NUMBER = /^([+-]?)(\$?)([1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.(\d+))?(%?)$/;
const ANNOUNCEMENT =
  /(?:(?:^|\b(?:the|my|final|correct|right|best) )answer is\b:?|\banswer\*{0,2} ?:|答案[是为為:：][:：]?)[\s*]*(?:\.{3} )?|\\boxed\{/gim;
const SENTENCE_END = /(?<!\b(?:[A-Z]|Mrs?|Ms|Dr|St|Mt|vs))[.!?]\**\s|[\n。]|,? (?:because|since)\b/;
/** "(B) Paris", "B) Paris" and "B. Paris", but not "E. coli", "J. K. Rowling" or "(A) and (C)". */
const LABELLED_CHOICE =
  /^(?:\(([A-Z])\)|([A-Z])[):]|([A-J])\.(?= (?![a-z]|[A-Z]\.)))[.,:*]* (?!(?:and|or) \(?[A-Z]\b|\([A-Z]\))/;
const NAMED_CHOICE = /^(?:option|choice) (?=\(?[a-z]\)?(?:$|[.:] )|\([a-z]\) )/i;
const WRAPPERS = ["()", "[]", "**", "``", '""', "''", "“”", "$$"];
/** No choice or number is this long, so longer text is spared the search for one. */
const MAX_SHORT_ANSWER = 1000;

export function extractor(setting: boolean | string): Extract {
  return typeof setting === "string" ? new RegExp(setting, "gm") : setting;
}

/** The answer in a member's reply, or nothing if it abstains. An object may give it under `answer`. */
export function readAnswer(reply: Json, extract: Extract): Answer | undefined {
  if (extract === false) return reply === null || reply === "" ? undefined : { key: answerKey(reply), value: reply };
  const stated = isJsonObject(reply) && reply.answer !== undefined ? reply.answer : reply;
  if (stated === null) return undefined;
  if (typeof stated !== "string") return { key: answerKey(stated), value: stated };
  if (extract === true && ONE_WORD.test(stated)) return { key: stated.toLowerCase(), value: stated };
  const answer = normalise(extract === true ? announced(stated) : matched(stated, extract));
  return answer.key ? answer : undefined;
}

/** The form in which a bare answer is compared: "(B)" is "b." and "1,000" is 1000. */
export function answerKey(value: Json): string {
  if (typeof value === "string") return normalise(value).key;
  return typeof value === "object" ? canonicalJson(value) : String(value);
}

/** JSON text that does not depend on the order of keys. */
export function canonicalJson(value: Json): string {
  return JSON.stringify(value, (_key, item: Json) =>
    isJsonObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

function lastMatch(text: string, pattern: RegExp): RegExpExecArray | undefined {
  let last: RegExpExecArray | undefined;
  for (const match of text.matchAll(pattern)) last = match;
  return last;
}

function matched(text: string, pattern: RegExp): string {
  const match = lastMatch(text, pattern);
  return (match && (match.length > 1 ? match.slice(1).find(Boolean) : match[0])) ?? "";
}

/** What follows the last "the answer is", "Answer:" or `\boxed`; failing that, the whole text. */
function announced(text: string): string {
  const match = lastMatch(text, ANNOUNCEMENT);
  if (!match) return text;
  const rest = upToClosingBrace(text.slice(match.index + match[0].length));
  if (match[0].endsWith("{")) return rest.replace(/^\\text(?:bf)?\{([^{}]*)\}$/, "$1");
  const end = rest.search(SENTENCE_END);
  const sentence = (end < 0 ? rest : rest.slice(0, end)).trim();
  return sentence.replace(/\.$/, "").replaceAll("**", "");
}

function upToClosingBrace(text: string): string {
  for (let i = 0, depth = 1; i < text.length; i++) {
    if (text[i] === "{") depth++;
    else if (text[i] === "}" && --depth === 0) return text.slice(0, i);
  }
  return text;
}

function normalise(written: string): Answer {
  const text = written.trim();
  // NFC, because NFKC would turn 10² into 102. Full-width ASCII, as CJK keyboards type it, is folded by itself.
  let bare = text.normalize("NFC").replace(/[！-～]/g, (wide) => wide.normalize("NFKC"));
  if (bare.length <= MAX_SHORT_ANSWER) {
    bare = unwrap(unwrap(bare).replace(NAMED_CHOICE, ""));
    const choice = bare.includes("\n") ? null : LABELLED_CHOICE.exec(bare);
    if (choice) bare = choice[1] ?? choice[2] ?? (choice[3] as string);
    const number = asNumber(bare);
    if (number) return number;
  }
  const key = bare.toLowerCase().replace(/\s+/g, " ");
  // Prose is shown as it was written; only a word is shown without its punctuation.
  return { key, value: key.includes(" ") || /\p{Script=Han}/u.test(key) ? text : bare };
}

/** Takes off closing punctuation, and brackets, quotes and emphasis that enclose the whole text. */
function unwrap(text: string): string {
  const [first, last, inner] = [text.charAt(0), text.charAt(text.length - 1), text.slice(1, -1)];
  if (text.length < 2) return text;
  if (last === "." || last === "。" || /^(?:[A-Za-z]\)|.*\p{L}!)$/u.test(text)) return unwrap(text.slice(0, -1).trim());
  // "(0, 1)" and "[0, 1]" are different intervals, and "(a) or (b)" is not enclosed.
  const isEnclosed = "([".includes(first) ? !/[,()[\]]/.test(inner) : first === "*" || !inner.includes(last);
  return inner && WRAPPERS.includes(first + last) && isEnclosed ? unwrap(inner.trim()) : text;
}

/** Works on the digits, so that numbers too long for a double stay distinct. */
function asNumber(text: string): Answer | undefined {
  const [, sign, , grouped = "", decimals = "", percent] = NUMBER.exec(text.replace("−", "-")) ?? [];
  if (!grouped && !decimals) return undefined;
  const fraction = decimals.replace(/0+$/, "");
  const amount = (grouped.replaceAll(",", "") || "0") + (fraction && `.${fraction}`);
  return { key: (sign === "-" && amount !== "0" ? "-" : "") + amount + percent, value: text.replaceAll(",", "") };
}
