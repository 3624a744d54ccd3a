import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import type { Fraction } from "./fraction.js";
import * as exact from "./fraction.js";

type Binary = (a: Fraction, b: Fraction) => Fraction;
type Callable = { most: number; apply(first: Fraction, ...rest: Fraction[]): Fraction };

const MAX_LENGTH = 1000;
const TOKEN = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[a-z]\w*|\*\*|\S/giu;
const SPELLINGS = new Map(Object.entries({ "**": "^", "×": "*", "÷": "/", "−": "-", π: "pi" }));

const SUMS = new Map<string, Binary>(Object.entries({ "+": exact.add, "-": exact.subtract }));
const PRODUCTS = new Map<string, Binary>(Object.entries({ "*": exact.multiply, "/": exact.divide, "%": exact.modulo }));
const CONSTANTS = new Map(Object.entries({ pi: Math.PI, e: Math.E }));

const { sqrt, cbrt, exp, log: ln, log2, log10, sin, cos, tan, asin, acos, atan } = Math;
const FUNCTIONS = new Map<string, Callable>([
  ["abs", { most: 1, apply: (x) => (x.n < 0n ? exact.negate(x) : x) }],
  ["floor", { most: 1, apply: exact.floor }],
  ["ceil", { most: 1, apply: (x) => exact.negate(exact.floor(exact.negate(x))) }],
  ["round", { most: 2, apply: exact.round }],
  ["min", { most: Infinity, apply: (...all) => all.reduce((a, b) => (exact.isLess(b, a) ? b : a)) }],
  ["max", { most: Infinity, apply: (...all) => all.reduce((a, b) => (exact.isLess(a, b) ? b : a)) }],
  ...Object.entries({ sqrt, cbrt, exp, ln, log2, log10, sin, cos, tan, asin, acos, atan }).map(
    ([name, real]): [string, Callable] => [name, { most: 1, apply: (x) => exact.fromNumber(real(exact.toNumber(x))) }],
  ),
]);

const NAMES = [...FUNCTIONS.keys(), ...CONSTANTS.keys()].join(", ");

/** Refuses expressions that would parse, but perhaps not as they were meant. */
function refuseAmbiguity(expression: string): void {
  if (/%\s*(?:[-+−*/×÷^),]|of\b|$)/i.test(expression)) {
    throw new SyntaxError('"%" is the remainder: write 10% as 0.1, and a signed divisor in brackets, as in 7 % (-3)');
  }
  // "max(100,200)" has two arguments, but "max(1,000)" and "max(1,200, 5)" may each hold a thousand.
  if (/\d,0\d\d\b/.test(expression) || (/\d,\d{3}\b/.test(expression) && /,\s/.test(expression))) {
    throw new SyntaxError("write numbers without thousands separators, and a space after each comma between arguments");
  }
}

/** Evaluates as it parses, with one method for each level of precedence. */
class Parser {
  private readonly tokens: string[];
  private position = 0;

  constructor(expression: string) {
    const tokens = expression.toLowerCase().match(TOKEN) ?? [];
    this.tokens = tokens.map((token) => SPELLINGS.get(token) ?? token);
  }

  evaluate(): Fraction {
    const value = this.sum();
    if (this.next) throw this.unexpected("an operator");
    return value;
  }

  private get next(): string {
    return this.tokens[this.position] ?? "";
  }

  private sum(): Fraction {
    return this.chain(SUMS, () => this.chain(PRODUCTS, () => this.signed()));
  }

  private chain(operators: Map<string, Binary>, operand: () => Fraction): Fraction {
    let value = operand();
    for (let operator = operators.get(this.next); operator; operator = operators.get(this.next)) {
      this.position++;
      value = operator(value, operand());
    }
    return value;
  }

  /** A power binds tighter than a sign, and from the right: -2^2 is -4, and 2^3^2 is 512. */
  private signed(): Fraction {
    if (this.take("-")) return exact.negate(this.signed());
    if (this.take("+")) return this.signed();
    const base = this.atom();
    return this.take("^") ? exact.power(base, this.signed()) : base;
  }

  private atom(): Fraction {
    const token = this.next;
    if (!/^(\(|\.?\d|[a-z])/.test(token)) throw this.unexpected("a number");
    this.position++;
    if (/^[a-z]/.test(token)) return this.named(token);
    if (token !== "(") return exact.fromText(token);
    const value = this.sum();
    this.expect(")");
    return value;
  }

  private named(name: string): Fraction {
    const constant = CONSTANTS.get(name);
    if (constant) return exact.fromNumber(constant);
    const callable = FUNCTIONS.get(name);
    if (!callable) throw new SyntaxError(`"${name}" is not one of ${NAMES}`);
    this.expect("(");
    const values: [Fraction, ...Fraction[]] = [this.sum()];
    while (values.length < callable.most && this.take(",")) values.push(this.sum());
    this.expect(")");
    return callable.apply(...values);
  }

  private take(token: string): boolean {
    if (this.next !== token) return false;
    this.position++;
    return true;
  }

  private expect(token: string): void {
    if (!this.take(token)) throw this.unexpected(`"${token}"`);
  }

  private unexpected(wanted: string): SyntaxError {
    return new SyntaxError(`expected ${wanted} but found ${this.next ? `"${this.next}"` : "the end"}`);
  }
}

export default definePlugin({
  description: `Evaluates arithmetic with + - * / ^ % (remainder), brackets and ${NAMES}. Angles are in radians.`,
  defaults: { idempotent: true },
  config: z.strictObject({}),
  input: z.preprocess(
    (input) => (typeof input === "string" ? { expression: input } : input),
    z.object({ expression: z.string().max(MAX_LENGTH).describe("Such as round(19.99 * 1.2, 2)") }),
  ),
  execute({ expression }) {
    try {
      refuseAmbiguity(expression);
      const value = new Parser(expression).evaluate();
      const number = exact.toNumber(value);
      if (!Number.isFinite(number)) throw new RangeError("the result is too large");
      // The digits past the 15th are where a root or a logarithm shows its rounding.
      if (value.d !== 1n) return { result: Number(number.toPrecision(15)) };
      return Number.isSafeInteger(number) || value.rounded
        ? { result: number }
        : { result: number, digits: String(value.n) };
    } catch (cause) {
      throw new ConclaveError("INVALID_INPUT", `cannot calculate: ${(cause as Error).message}`, { cause });
    }
  },
});
