import { canonicalJson, isJsonObject, type Json, type JsonObject, parseJson } from "../../protocol/json.js";
import type { Match, Matcher, PatternJob } from "../../protocol/patterns/job.js";
import { PatternRunner } from "../../protocol/patterns/runner.js";
import { withoutThoughts } from "../loop/text.js";
import { labelledChoice } from "./choice.js";
import { upToClosingMark } from "./enclosure.js";
import { withoutLatex } from "./latex.js";
import { quantityKey } from "./quantity.js";

/** The answer extracted from a reply. Answers with the same `key` count as one vote; `value` is the form to display. */
export type Answer = { key: string; value: Json };

/** `true` looks for the usual ways of stating an answer, `false` takes the whole reply. A pattern must be global. */
export type Extract = boolean | Matcher;

type ReplyToRead = { reply: Json; question: Json };
export type AnswerReader = PatternRunner<boolean | string, ReplyToRead, Answer | undefined>;

/** A word or a whole number, which needs no further reading. */
const ONE_WORD = /^(?:[A-Za-z][A-Za-z0-9]*|\d+)$/;
const ANNOUNCEMENT =
  /(?:(?:^|\b(?:the|my|final|correct|right|best) )answer is\b:?|\b(?:correct|right|best) (?:option|choice) is(?= [(*]*[a-z](?:[.)*]|$))|\banswer\*{0,2} ?:|^[#* ]{0,8}final answer\**$|答案[是为為:：][:：]?)[\s*]*(?:\.{3} )?|\\boxed\{|(?<!#)#### ?(?=[-$]?\d[\d,./]*\s*$)/gim;
/** Phrases such as "The answer is unchanged" refer to an earlier answer, and state no new one. */
const REMARK = /(?:right|wrong|(?:in)?correct|unchanged|the same|not)\b/iy;
/** Phrases such as "Tell me if the answer is unclear" and "the answer is in our FAQ" state no answer. */
const CONDITION = /(?<=\b(?:if|whether|unless) )/iy;
const POINTER = /(?:unclear|(?:in|on|at) (?:our|your|this|that)|(?:above|below)(?! ?[\d$]))\b/iy;
/** A full stop after an initial or a title ends the sentence only if a typical first word follows it. */
const SENTENCE_END =
  /(?<!\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|Gen|Rev|Sen|St|Mt|Ft|vs|e\.g|i\.e))[.!?]\**\s|\.\**\s(?=(?:The|This|That|These|It|Its|There|However|But|Because|Since|I|We)\s)|[\n。]|,? (?:because|since)\b/;
/** Matches the way a model writes an object when it has no `output` schema. */
const JSON_TEXT = /^(?:```(?:json)?\s*)?(\{.*\})\s*(?:```)?$/s;
const NAMED_CHOICE = /^(?:option|choice) \(?([a-z])(?:\)?(?:$|[.:] )|\) )/i;
/** A formula on lines of its own, which no end of a line or a sentence cuts short. */
const DISPLAY_MATH = /^(?:\\\[(.*?)\\\]|\$\$(.*?)\$\$)/s;
/** The start of a line on which a LaTeX command or a JSON object is still open. */
const OPEN_GROUP = /(?:\\[a-z]+\{|\{\s*")[^{}\n]*$/;
const [OPENING_TAG, CLOSING_TAG] = ["<answer>", "</answer>"];
const WRAPPERS = ["()", "[]", "**", "``", '""', "''", "“”", "$$"];
/** No choice or number is this long, so longer text is not searched for one. */
const MAX_SHORT_ANSWER = 1000;

/** The cost of the patterns above, in steps for each character of a reply. */
const STEPS_PER_CHARACTER = 200;

export const patternJob: PatternJob<boolean | string, ReplyToRead, Answer | undefined> = {
  url: import.meta.url,
  cost: () => (length) => length * STEPS_PER_CHARACTER,
  prepare(setting, compile) {
    const extract = typeof setting === "string" ? compile(setting, "gm") : setting;
    return ({ reply, question }) => readAnswer(reply, extract, question);
  },
};

/** Runs `readAnswer` through a pattern runner, so that no reply can block the host's event loop. */
export function answerReader(extract: boolean | string): AnswerReader {
  return new PatternRunner(patternJob, extract, "a debate's extract");
}

/**
 * The answer in a member's reply, or nothing if it abstains. An object may give it under `answer`. The question tells
 * a lettered choice from a name with an initial.
 */
export function readAnswer(reply: Json, extract: Extract, question: Json = null): Answer | undefined {
  if (extract === false) return reply === null || reply === "" ? undefined : { key: answerKey(reply), value: reply };
  const stated = isJsonObject(reply) && reply.answer !== undefined ? reply.answer : reply;
  if (stated === null) return undefined;
  if (typeof stated !== "string") return { key: answerKey(stated), value: stated };
  if (extract === true && ONE_WORD.test(stated)) return { key: stated.toLowerCase(), value: stated };
  const said = withoutThoughts(stated);
  const object = extract === true ? asObject(said) : undefined;
  if (object?.answer !== undefined) return readAnswer(object, extract, question);
  const answer = normalise(extract === true ? statedAnswer(inAnswerTags(said)) : matched(said, extract), question);
  return answer.key ? answer : undefined;
}

export function asObject(text: string): JsonObject | undefined {
  const json = JSON_TEXT.exec(text)?.[1];
  try {
    return json === undefined ? undefined : (parseJson(json) as JsonObject);
  } catch {
    return undefined;
  }
}

/** The form in which a bare answer is compared: "(B)" is "b." and "1,000" is 1000. */
export function answerKey(value: Json, question: Json = null): string {
  if (typeof value === "string") return normalise(value, question).key;
  return typeof value === "object" ? canonicalJson(value) : String(value);
}

function matched(text: string, pattern: Matcher): string {
  let last: Match | undefined;
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    last = match;
    if (!match[0]) pattern.lastIndex++;
  }
  return (last && (last.length > 1 ? Array.from(last).slice(1).find(Boolean) : last[0])) ?? "";
}

/** Reasoning models are often trained to put their answer between these tags. With none, gives the whole text. */
function inAnswerTags(text: string): string {
  const [start, end] = [text.lastIndexOf(OPENING_TAG), text.lastIndexOf(CLOSING_TAG)];
  return (start >= 0 && end > start && text.slice(start + OPENING_TAG.length, end).trim()) || text;
}

/** Returns the text after the last "the answer is", "Answer:", `####` or `\boxed`, or else the whole text. */
function statedAnswer(text: string): string {
  const isAt = (pattern: RegExp, index: number): boolean => {
    pattern.lastIndex = index;
    return pattern.test(text);
  };
  const says = (pattern: RegExp, { index, 0: words }: RegExpExecArray): boolean =>
    /\bis\b/i.test(words) && isAt(pattern, index + words.length);
  const matches = [...text.matchAll(ANNOUNCEMENT)].filter(
    (each) => !isAt(CONDITION, each.index) && !says(POINTER, each),
  );
  const match = matches.findLast((each) => !says(REMARK, each)) ?? matches.at(-1);
  if (!match) return text;
  const after = text.slice(match.index + match[0].length);
  if (match[0].endsWith("{")) return upToClosingBrace(after);
  const [, display, dollars] = DISPLAY_MATH.exec(after) ?? [];
  if (display ?? dollars) return (display ?? dollars ?? "").trim().replace(/\.$/, "");
  // Elsewhere a closing brace may be the answer itself, as in a task that completes brackets.
  const isInGroup = OPEN_GROUP.test(text.slice(Math.max(0, match.index - MAX_SHORT_ANSWER), match.index));
  const inGroup = isInGroup ? upToClosingBrace(after) : after;
  // In "*Answer:* 5" the emphasis has closed already.
  const rest = match[0].includes("*") ? inGroup : upToClosingMark(text, match.index, inGroup);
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

function normalise(written: string, question: Json): Answer {
  const text = written.trim();
  // NFC, because NFKC would turn 10² into 102. Full-width ASCII, as CJK keyboards type it, is folded by itself.
  let bare = text.normalize("NFC").replace(/[！-～]/g, (wide) => wide.normalize("NFKC"));
  if (bare.length <= MAX_SHORT_ANSWER) {
    bare = unwrap(unwrap(bare).replace(NAMED_CHOICE, "($1) ").trim());
    bare = labelledChoice(bare, question) ?? bare;
    const key = quantityKey(bare);
    if (key !== undefined && text.includes("frac")) return { key, value: text.replace(/^\$(.*)\$$/, "$1") };
    if (key !== undefined) return { key, value: /\p{L}/u.test(bare) ? bare : bare.replaceAll(",", "") };
  }
  const key = bare.toLowerCase().replace(/\s+/g, " ").replaceAll("’", "'");
  // Prose is shown as it was written; only a word is shown without its punctuation.
  return { key, value: key.includes(" ") || /\p{Script=Han}/u.test(key) ? text : bare };
}

/** Takes off closing punctuation, and brackets, quotes and emphasis that enclose the whole text. */
function unwrap(text: string): string {
  const [first, last, inner] = [text.charAt(0), text.charAt(text.length - 1), text.slice(1, -1)];
  if (text.length < 2) return text;
  const plain = /\\|\{,\}/.test(text) ? withoutLatex(text) : text;
  if (plain && plain !== text) return unwrap(plain);
  if (last === "." || last === "。" || /^(?:[A-Za-z]\)|.*\p{L}!)$/u.test(text)) return unwrap(text.slice(0, -1).trim());
  // "(0, 1)" and "[0, 1]" are different intervals, and "(a) or (b)" is not enclosed.
  const isEnclosed = "([".includes(first)
    ? !/[,()[\]]/.test(inner) && /[\p{L}\p{N}]/u.test(inner)
    : first === "*" || !inner.includes(last);
  return inner && WRAPPERS.includes(first + last) && isEnclosed ? unwrap(inner.trim()) : text;
}
