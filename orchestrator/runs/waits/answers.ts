import { ConclaveError } from "../../../protocol/errors.js";
import { type Json, type JsonObject, parseJson } from "../../../protocol/json.js";
import { holdsStep } from "../../../protocol/plugin/steps.js";

/** Gives what is wrong with a value, if anything. */
type Checker = (value: Json) => Promise<string | undefined>;

const YES = /^(?:y|yes|yeah|yep|ok|okay|sure|true)(?:,? please)?$/i;
const NO = /^(?:n|no|nope|false)(?:,? (?:thanks|thank you))?$/i;
/** A number with a currency sign. Words are left unread, since "2 dozen" is not 2. */
const AMOUNT = /^\p{Sc}?\s?(-?\d{1,15}(?:\.\d+)?)\s?\p{Sc}?$/u;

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

/** What a person meant by typing `text`: its first reading that fits the schema, or else the text itself. */
export async function readAnswer(text: string, schema: JsonObject | undefined): Promise<Json> {
  const check = await checkerOf(schema);
  const readings = readingsOf(text, schema ?? {});
  for (const reading of readings) if (!(await check(reading))) return reading;
  // The refusal should speak of the value that was meant, as in "must be <= 100", and not of its being text.
  return schema?.type === "string" ? text : (readings.find((reading) => typeof reading !== "string") ?? text);
}

/** Keyboards for Japanese, Arabic, Hindi and others type their own digits. Unicode has each set in order, from zero. */
function withPlainDigits(text: string): string {
  return text.replace(/(?![0-9])\p{Nd}/gu, (digit) => {
    const code = digit.codePointAt(0) as number;
    let before = 0;
    while (/\p{Nd}/u.test(String.fromCodePoint(code - before - 1))) before++;
    return String(before % 10);
  });
}

function readingsOf(text: string, schema: JsonObject): Json[] {
  const plain = text.trim().replace(/[.!。！]$/, "");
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
  if (YES.test(plain) || NO.test(plain)) readings.push(YES.test(plain));
  const [, amount] = AMOUNT.exec(withPlainDigits(plain)) ?? [];
  if (amount) readings.push(Number(amount));
  return readings;
}
