import { z } from "zod";
import { asObject } from "../../agents/debate/answer.js";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json } from "../../protocol/json.js";
import { cellValue } from "./cells.js";
import type { PureScorer } from "./scorer.js";

/** Each expected value by its path, and whether `got` has it. An object may have more fields, but a list no more items. */
export function checkFields(got: Json | undefined, wanted: Json, path = ""): { path: string; isRight: boolean }[] {
  const below = (key: string | number) => (path ? `${path}.${key}` : String(key));
  if (Array.isArray(wanted)) {
    const isRight =
      Array.isArray(got) && got.length === wanted.length && wanted.every((item, i) => hasFields(got[i], item));
    return [{ path, isRight }];
  }
  if (!isJsonObject(wanted)) return [{ path, isRight: got === wanted }];
  if (Object.keys(wanted).length === 0) return [{ path, isRight: isJsonObject(got) }];
  return Object.entries(wanted).flatMap(([key, value]) =>
    checkFields(isJsonObject(got) ? got[key] : undefined, value, below(key)),
  );
}

export function hasFields(got: Json | undefined, wanted: Json): boolean {
  return checkFields(got, wanted).every(({ isRight }) => isRight);
}

export default {
  description: "Passes if the output is JSON with every expected field",
  config: z.strictObject({}),
  execute({ output, expected }) {
    const wanted = cellValue(expected);
    if (!isJsonObject(wanted)) throw new ConclaveError("INVALID_INPUT", "the expected value is not a JSON object");
    const fields = checkFields(typeof output === "string" ? asObject(output.trim()) : output, wanted);
    const wrong = fields.filter(({ isRight }) => !isRight).map(({ path }) => path);
    if (wrong.length === 0) return true;
    return { pass: false, score: 1 - wrong.length / fields.length, reason: `differs in ${wrong.join(", ")}` };
  },
} satisfies PureScorer;
