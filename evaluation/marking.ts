import { answerKey, readAnswer } from "../agents/debate/answer.js";
import { canonicalJson, type Json, parseJson } from "../protocol/json.js";
import { type Case, cellText } from "./cases.js";

/** Whether an output is the expected one. A blank expectation is met by no answer. */
export type Marker = (output: Json, row: Pick<Case, "input" | "expected">) => boolean;

export const markExactly: Marker = (output, { expected }) => {
  if (isStructured(output)) return canonicalJson(output) === canonicalJson(parsed(expected));
  return cellText(output) === cellText(expected);
};

/** Extracts the answer as a debate does, so "The answer is (B)." matches "B" and "1,000" matches 1000. */
export const markLoosely: Marker = (output, row) => {
  if (markExactly(output, row)) return true;
  const { input, expected } = row;
  const answer = readAnswer(output, true, input) ?? { key: "", value: null };
  const wanted = isStructured(answer.value) ? parsed(expected) : expected;
  // A published answer may come after its working, as in "... #### 18".
  return answer.key === answerKey(wanted ?? "", input) || answer.key === readAnswer(wanted, true, input)?.key;
};

function isStructured(value: Json): boolean {
  return typeof value === "object" && value !== null;
}

/** A CSV cell can hold a list or an object only as JSON text. */
function parsed(expected: Json): Json {
  try {
    return typeof expected === "string" ? parseJson(expected) : expected;
  } catch {
    return expected;
  }
}
