/**
 * An exact number in lowest terms, with `d` positive; floating point would get 100.1 - 100 wrong. `rounded` is set if
 * any step used floating point.
 */
export type Fraction = { n: bigint; d: bigint; rounded?: boolean };

/** Past this many digits, a fraction is rounded to floating point, which bounds the work. */
const MAX_DIGITS = 400;
const LIMIT = 10n ** BigInt(MAX_DIGITS);

const digits = (x: bigint): number => magnitude(x).toString().length;

const magnitude = (x: bigint): bigint => (x < 0n ? -x : x);

function fraction(n: bigint, d: bigint, ...sources: Fraction[]): Fraction {
  if (d === 0n) throw new RangeError("it divides by zero");
  let [divisor, rest] = [magnitude(n), magnitude(d)];
  while (rest) [divisor, rest] = [rest, divisor % rest];
  if (d < 0n) divisor = -divisor;
  const exact = { n: n / divisor, d: d / divisor, rounded: sources.some(({ rounded }) => rounded) };
  return magnitude(exact.n) < LIMIT && exact.d < LIMIT ? exact : fromNumber(toNumber(exact));
}

/** Reads a decimal such as `-1.5e3`. */
export function fromText(text: string): Fraction {
  const [mantissa = "", exponent = "0"] = text.split(/e/i);
  const [whole = "", decimals = ""] = mantissa.split(".");
  if (Math.abs(Number(exponent)) > MAX_DIGITS) throw new RangeError(`${text} is out of range`);
  return multiply({ n: BigInt(whole + decimals), d: 1n }, tenTo(Number(exponent) - decimals.length));
}

export function fromNumber(x: number): Fraction {
  if (Number.isNaN(x)) throw new RangeError("the result is not a real number");
  if (!Number.isFinite(x)) throw new RangeError("the result is infinite or too large");
  return { ...fromText(String(x)), rounded: true };
}

/** Converts through a decimal, as the numerator or denominator alone may overflow a number. */
export function toNumber({ n, d }: Fraction): number {
  const shift = 25 + digits(d) - digits(n);
  const scale = tenTo(shift);
  return Number(`${(n * scale.n) / (d * scale.d)}e${-shift}`);
}

function tenTo(exponent: number): Fraction {
  const scale = 10n ** BigInt(Math.abs(exponent));
  return exponent < 0 ? { n: 1n, d: scale } : { n: scale, d: 1n };
}

export const negate = (x: Fraction): Fraction => ({ ...x, n: -x.n });
export const add = (a: Fraction, b: Fraction): Fraction => fraction(a.n * b.d + b.n * a.d, a.d * b.d, a, b);
export const subtract = (a: Fraction, b: Fraction): Fraction => add(a, negate(b));
export const multiply = (a: Fraction, b: Fraction): Fraction => fraction(a.n * b.n, a.d * b.d, a, b);
export const divide = (a: Fraction, b: Fraction): Fraction => fraction(a.n * b.d, a.d * b.n, a, b);
export const isLess = (a: Fraction, b: Fraction): boolean => a.n * b.d < b.n * a.d;
export const floor = (x: Fraction): Fraction => fraction(x.n / x.d - (x.n % x.d < 0n ? 1n : 0n), 1n, x);

/** The result takes the sign of `b`, as a spreadsheet's MOD does. */
export function modulo(a: Fraction, b: Fraction): Fraction {
  const times = floor(divide(a, b));
  if (times.rounded && digits(times.n) > 15) throw new RangeError("the number is too large for an exact remainder");
  return subtract(a, multiply(b, times));
}

export function power(base: Fraction, exponent: Fraction): Fraction {
  const times = magnitude(exponent.n);
  // In digits this is an upper bound, up to 4 times too high; `fraction` rounds what really is too long.
  const length = Math.max(digits(base.n), digits(base.d)) * Number(times);
  if (exponent.d !== 1n || length > 4 * MAX_DIGITS) return fromNumber(toNumber(base) ** toNumber(exponent));
  const [n, d] = [base.n ** times, base.d ** times];
  return exponent.n < 0n ? fraction(d, n, base, exponent) : fraction(n, d, base, exponent);
}

/** Halves round away from zero. */
export function round(x: Fraction, places = fraction(0n, 1n)): Fraction {
  if (x.n < 0n) return negate(round(negate(x), places));
  const scale = power(tenTo(1), floor(places));
  return divide(floor(add(multiply(x, scale), fraction(1n, 2n))), scale);
}
