import { asObject, readAnswer } from "../agents/debate/answer.js";
import { cellText } from "../plugins/scorers/cells.js";
import { isJsonObject, type Json } from "../protocol/json.js";

const SIDE = /^(?:(?:output|answer|response|assistant|model|option)[ _]?)?[([]*([ab12]|tie)[)\]]*\.?$/i;
const SIDES: Record<string, string> = { a: "A", 1: "A", b: "B", 2: "B", tie: "tie" };

const YES = /^(y|yes|true|1|pass|approved?)$/i;
const NO = /^(n|no|false|0|fail|reject(ed)?)$/i;

export function yesOrNo(value: Json): boolean | undefined {
  const text = cellText(value);
  return YES.test(text) ? true : NO.test(text) ? false : undefined;
}

/** A judge may give an object, with its verdict beside its reasons. */
function verdictIn(reply: Json): Json {
  const object = typeof reply === "string" ? asObject(reply.trim()) : reply;
  return isJsonObject(object) ? (object.winner ?? object.pass ?? object.verdict ?? reply) : reply;
}

/** Which of two answers a judge or a label prefers: "A", "B" or "tie". */
export function sideOf(reply: Json): string | undefined {
  const verdict = verdictIn(reply);
  const [, side = ""] =
    SIDE.exec(cellText(verdict)) ?? SIDE.exec(cellText(readAnswer(verdict, true)?.value ?? null)) ?? [];
  return SIDES[side.toLowerCase()];
}

/** A judge's verdict or a label, in the form in which they are compared: "PASS", "yes" and true are the same. */
export function verdictOf(reply: Json): string | undefined {
  const answer = readAnswer(verdictIn(reply), true);
  const isYes = answer && yesOrNo(answer.value);
  return isYes === undefined ? answer?.key : isYes ? "yes" : "no";
}
