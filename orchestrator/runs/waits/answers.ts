import { ConclaveError } from "../../../protocol/errors.js";
import { type Json, type JsonObject, parseJson } from "../../../protocol/json.js";
import { holdsStep } from "../../../protocol/plugin/steps.js";
import { amountsIn, askWhich } from "./amounts.js";
import { yesOrNo } from "./yes-no.js";

/** Gives what is wrong with a value, if anything. */
type Checker = (value: Json) => Promise<string | undefined>;

/** Throws INVALID_INPUT for a schema that cannot be checked. */
export async function checkerOf(schema: JsonObject | undefined): Promise<Checker> {
  if (!schema) return async () => undefined;
  const { schemaSetting } = await import("../../../protocol/settings/json-schema.js");
  const { data, error } = schemaSetting.safeParse(schema);
  if (error) throw new ConclaveError("INVALID_INPUT", `the schema ${error.issues[0]?.message}`);
  return async (value) => {
    const checked = await data.check(value);
    return "problem" in checked ? checked.problem : undefined;
  };
}

/** `doubt` says why the text must be written again, if it could mean two values. */
export type Reading = { value: Json; doubt?: string };

/** What a person meant by typing `text`: its first reading that fits the schema, or else the text itself. */
export async function readAnswer(text: string, schema: JsonObject | undefined): Promise<Reading> {
  const check = await checkerOf(schema);
  const plain = text.trim().replace(/[.!。！]$/, "");
  const amounts = amountsIn(plain);
  const readings = readingsOf(text, plain, amounts, schema ?? {});
  for (const value of readings) {
    if (await check(value)) continue;
    return typeof value === "number" && amounts.length > 1 ? { value, doubt: askWhich(plain, amounts) } : { value };
  }
  // The refusal should speak of the value that was meant, as in "must be <= 100", and not of its being text.
  return { value: schema?.type === "string" ? text : (readings.find((each) => typeof each !== "string") ?? text) };
}

function readingsOf(text: string, plain: string, amounts: number[], schema: JsonObject): Json[] {
  const choices = Array.isArray(schema.enum) ? schema.enum : [];
  const readings: Json[] = [
    text,
    plain,
    ...choices.filter((each) => String(each).toLowerCase() === plain.toLowerCase()),
  ];
  try {
    const parsed = parseJson(plain);
    // The server keeps steps from customers, but cannot see one that is still text.
    if (!holdsStep(parsed)) readings.push(parsed);
  } catch {}
  const isYes = yesOrNo(text.trim());
  if (isYes !== undefined) readings.push(isYes);
  return [...readings, ...amounts];
}
