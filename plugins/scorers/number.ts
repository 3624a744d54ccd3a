import { z } from "zod";
import { readAnswer } from "../../agents/debate/answer.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import { cellText } from "./cells.js";
import type { PureScorer } from "./scorer.js";

const config = z.strictObject({ tolerance: z.number().min(0).default(0), relative: z.number().min(0).default(0) });

const NUMBER = /((?<![\w.])-)?[$€£]?(\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(e[-+]?\d+)?(?:\/(\d+))?/gi;
/** Lets 0.1 + 0.2 meet 0.3. */
const ROUNDING = 4 * Number.EPSILON;

function lastNumber(value: Json): number | undefined {
  const last = [...cellText(value).replaceAll("−", "-").matchAll(NUMBER)].at(-1);
  if (!last) return undefined;
  const [, sign = "", digits = "", exponent = "", divisor = "1"] = last;
  return Number(sign + digits.replaceAll(",", "") + exponent) / Number(divisor);
}

/** The number in the stated answer, or else the last one in the text. */
function numberIn(value: Json): number | undefined {
  if (typeof value === "number") return value;
  const stated = readAnswer(value, true);
  // The key has 1 000 and \frac{1}{2} as plain numbers.
  const answer = typeof stated?.value === "string" ? stated.key : stated?.value;
  return lastNumber(answer ?? null) ?? lastNumber(value);
}

export default {
  description: "Passes if the number in the output is close enough to the expected one",
  config,
  execute({ output, expected }, { config: { tolerance, relative } }) {
    const [got, wanted] = [numberIn(output), numberIn(expected)];
    if (wanted === undefined) throw new ConclaveError("INVALID_INPUT", "the expected value is not a number");
    if (got === undefined) return { pass: false, reason: "the output has no number" };
    const allowed = Math.max(tolerance, relative * Math.abs(wanted)) + ROUNDING * Math.abs(wanted);
    return Math.abs(got - wanted) <= allowed || { pass: false, reason: `${got} is not ${wanted}` };
  },
} satisfies PureScorer<z.output<typeof config>>;
