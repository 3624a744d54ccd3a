import { isDeepStrictEqual } from "node:util";
import { ConclaveError } from "../errors.js";
import { isJsonObject, type Json } from "../json.js";
import { didYouMean } from "../settings/suggest.js";
import { type ConfigPath, compileMapping, compilePath, kindOf, type PathScope, type Reader } from "./mapping.js";

type Test = (value: Json, operand: Json, refusesBlanks?: boolean) => boolean;

/** CSV cells and models give numbers as text. */
function asNumber(value: Json): number {
  return typeof value === "number" || (typeof value === "string" && value.trim()) ? Number(value) : Number.NaN;
}

/** A spreadsheet writes TRUE and FALSE. */
function asBoolean(value: Json): Json {
  return typeof value === "string" && /^\s*(?:true|false)\s*$/i.test(value) ? /true/i.test(value) : value;
}

function equal(a: Json, b: Json): boolean {
  if (typeof a === "number" || typeof b === "number") return asNumber(a) === asNumber(b);
  if (typeof a === "boolean" || typeof b === "boolean") return asBoolean(a) === asBoolean(b);
  return isDeepStrictEqual(a, b);
}

function contains(whole: Json, part: Json): boolean {
  if (Array.isArray(whole)) return whole.some((item) => equal(item, part));
  return typeof whole === "string" && part !== null && whole.includes(String(part));
}

/** In much of the world, "1.500" is fifteen hundred. */
const TWO_READINGS = /^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$/;

function ordering(holds: (difference: number) => boolean): Test {
  return (value, operand, refusesBlanks) => {
    if (!refusesBlanks && (value === null || (typeof value === "string" && !value.trim()))) return false;
    if (refusesBlanks && typeof value === "string" && TWO_READINGS.test(value)) {
      throw new ConclaveError("INVALID_INPUT", '"when" was given text that can be read as two numbers');
    }
    const difference = asNumber(value) - asNumber(operand);
    if (!Number.isNaN(difference)) return holds(difference);
    const problem = `"when" can order only numbers, and was given ${kindOf(value)} and ${kindOf(operand)}`;
    throw new ConclaveError("INVALID_INPUT", problem);
  };
}

const TESTS = new Map<string, Test>([
  ["eq", equal],
  ["ne", (value, operand) => !equal(value, operand)],
  ["gt", ordering((difference) => difference > 0)],
  ["gte", ordering((difference) => difference >= 0)],
  ["lt", ordering((difference) => difference < 0)],
  ["lte", ordering((difference) => difference <= 0)],
  ["in", (value, operand) => contains([operand].flat(), value)],
  ["contains", contains],
  ["exists", (value, operand) => (value !== null) === operand],
]);

/**
 * Compiles a condition: a path whose value must be present, or a map whose entries must all hold (`path: test`, `all`,
 * `any` or `not`).
 */
export function compileCondition(condition: Json, names: PathScope, place: ConfigPath): Reader<boolean> {
  if (typeof condition === "boolean") return () => condition;
  if (typeof condition === "string") {
    const read = compilePath(condition, names, place, true);
    return (values) => {
      const value = read(values);
      return Array.isArray(value) ? value.length > 0 : Boolean(asBoolean(value)) && asNumber(value) !== 0;
    };
  }
  if (!isJsonObject(condition) || !Object.keys(condition).length) {
    names.reportProblem(place, "must be a path, or a map such as { review.score: { gte: 0.5 } }");
    return () => false;
  }
  return allOf(Object.entries(condition).map(([key, value]) => compileEntry(key, value, names, [...place, key])));
}

function compileEntry(key: string, expected: Json, names: PathScope, place: ConfigPath): Reader<boolean> {
  if (key === "not") {
    const holds = compileCondition(expected, names, place);
    return (values) => !holds(values);
  }
  if (key === "all" || key === "any") {
    if (!Array.isArray(expected)) names.reportProblem(place, "must be a list of conditions");
    const parts = [expected].flat().map((part, i) => compileCondition(part, names, [...place, i]));
    return key === "all" ? allOf(parts) : (values) => parts.some((holds) => holds(values));
  }
  const read = compilePath(key, names, place, true);
  const tests = isJsonObject(expected) ? expected : { [Array.isArray(expected) ? "in" : "eq"]: expected };
  if (!Object.keys(tests).length) names.reportProblem(place, "must have a test, such as { exists: true }");
  return allOf(
    Object.entries(tests).map(([name, operand]) => {
      const test = TESTS.get(name) as Test;
      const choices = [...TESTS.keys()];
      if (!test)
        names.reportProblem([...place, name], `must be one of ${choices.join(", ")}${didYouMean(name, choices)}`);
      if (name === "exists" && typeof operand !== "boolean")
        names.reportProblem([...place, name], "must be true or false");
      const readOperand = compileMapping(operand, names, place);
      return (values) => test(read(values), readOperand(values), names.refusesBlanks);
    }),
  );
}

function allOf(parts: Reader<boolean>[]): Reader<boolean> {
  return (values) => parts.every((holds) => holds(values));
}
