const AMOUNT = /^\p{Sc}?\s?(-?)(\d[\d.,'’\s]{0,40}?)\s?\p{Sc}?$/u;
/** The whole part is plain, or in groups of three, or in India's groups of two before the last three. */
const WHOLE = /^(?:\d+|[1-9]\d{0,2}(?:([.,'’\s])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d{2})+,\d{3})$/u;
/** A double holds every whole number of this many digits. */
const MAX_DIGITS = 15;

/**
 * The values that a typed number, with or without a currency sign, has in the world's notations: none, one, or two for
 * the likes of "1.000". Words are left unread, since "2 dozen" is not 2.
 */
export function amountsIn(text: string): number[] {
  const [, sign, digits] = AMOUNT.exec(withPlainDigits(text)) ?? [];
  if (digits === undefined) return [];
  const read = (whole: string, fraction = "0") => {
    const plain = whole.replace(/\D/g, "");
    return WHOLE.test(whole) && plain.length <= MAX_DIGITS ? [Number(`${sign}${plain}.${fraction}`)] : [];
  };
  const [, whole = "", mark = "", fraction] = /^(.*)([.,])(\d+)$/u.exec(digits) ?? [];
  // In China and Japan, a comma may also set off four digits.
  const isDecimal = !whole.includes(mark) && !/^[1-9]\d{0,3},\d{4}$/.test(digits);
  return [...read(digits), ...(isDecimal ? read(whole, fraction) : [])];
}

/** Asks for one of two values, each written so that it has only one reading. */
export function askWhich(text: string, amounts: number[]): string {
  const plain = amounts.map((amount) => (amountsIn(String(amount)).length > 1 ? `${amount}0` : amount));
  return `"${text}" can be read in two ways, so please write it again as ${plain.join(" or as ")}`;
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
