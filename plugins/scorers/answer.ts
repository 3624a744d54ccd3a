import { z } from "zod";
import { answerKey, readAnswer } from "../../agents/debate/answer.js";
import { canonicalJson, type Json } from "../../protocol/json.js";
import { cellText, cellValue } from "./cells.js";
import type { PureScorer, ScoreRequest } from "./scorer.js";

/** Whether an output is the expected one. A blank expectation is met by no answer. */
export type Marker = (output: Json, row: Pick<ScoreRequest, "input" | "expected">) => boolean;

export const markExactly: Marker = (output, { expected }) => {
  if (isStructured(output)) return canonicalJson(output) === canonicalJson(cellValue(expected));
  return cellText(output) === cellText(expected);
};

/** Extracts the answer as a debate does, so "The answer is (B)." matches "B" and "1,000" matches 1000. */
export const markLoosely: Marker = (output, row) => {
  if (markExactly(output, row)) return true;
  const { input, expected } = row;
  const answer = readAnswer(output, true, input) ?? { key: "", value: null };
  const wanted = isStructured(answer.value) ? cellValue(expected) : expected;
  // A published answer may come after its working, as in "... #### 18".
  return answer.key === answerKey(wanted ?? "", input) || answer.key === readAnswer(wanted, true, input)?.key;
};

function isStructured(value: Json): boolean {
  return typeof value === "object" && value !== null;
}

export default {
  description: "Passes if the answer in the output is the expected one",
  config: z.strictObject({ exact: z.boolean().default(false) }),
  execute: (request, { config }) => (config.exact ? markExactly : markLoosely)(request.output, request),
} satisfies PureScorer<{ exact: boolean }>;
