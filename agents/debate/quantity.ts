const NUMBER = /^([+-]?)(?:\$ ?)?([1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+|\d*)(?:\.(\d+))?$/;
/** Scientific notation, as a spreadsheet writes a number in a narrow column. */
const SCIENTIFIC = /^[+-]?\d(?:\.\d+)?e[+-]\d\d?$/i;
/** A number with a leading zero is more likely part of a date. */
const FRACTION = /^([+-]?)(?:([1-9]\d*) +)?(0|[1-9]\d*) ?\/ ?([1-9]\d*)$/;
const WITH_UNIT = /^(.*\d)\s*(%|°[CF]?|[A-Za-zµΩ]{1,4})$/;
/** Units whose meaning depends on their case: milli or mega, and bits or bytes. */
const CASED_UNIT = /^(?:[mM](?:Wh?|V|A|Hz|J|Pa|N|Ω|eV)|[kKMGT]i?[bB])$/;

/** The one form of a number with or without a short unit, as in `-0.5`, `1/3` or `5 kg`. Undefined for other text. */
export function quantityKey(written: string): string | undefined {
  const text = written.replace("−", "-");
  if (SCIENTIFIC.test(text)) return String(Number(text));
  const [, amount = text, unit] = WITH_UNIT.exec(text) ?? [];
  const key = decimalKey(amount) ?? fractionKey(amount);
  if (key === undefined || unit === undefined) return key;
  if (unit === "%") return `${key}%`;
  return `${key} ${CASED_UNIT.test(unit) ? unit.replace(/^K/, "k") : unit.toLowerCase()}`;
}

/** The key is a string of digits, so that numbers too long for a double stay distinct. */
function decimalKey(text: string): string | undefined {
  const [, sign, grouped = "", decimals = ""] = NUMBER.exec(text) ?? [];
  if (!grouped && !decimals) return undefined;
  const fraction = decimals.replace(/0+$/, "");
  const amount = (grouped.replace(/\D/g, "") || "0") + (fraction && `.${fraction}`);
  return (sign === "-" && amount !== "0" ? "-" : "") + amount;
}

/** A fraction in its lowest terms, or as a decimal if that ends. */
function fractionKey(text: string): string | undefined {
  const [, sign, whole = "0", top, bottom] = FRACTION.exec(text) ?? [];
  if (!top || !bottom) return undefined;
  const [numerator, denominator] = [BigInt(whole) * BigInt(bottom) + BigInt(top), BigInt(bottom)];
  // A decimal that ends has fewer places than its denominator has bits.
  const places = denominator.toString(2).length;
  const scaled = numerator * 10n ** BigInt(places);
  if (scaled % denominator === 0n) {
    const digits = String(scaled / denominator).padStart(places + 1, "0");
    return decimalKey(`${sign}${digits.slice(0, -places)}.${digits.slice(-places)}`);
  }
  let [divisor, rest] = [numerator, denominator];
  while (rest) [divisor, rest] = [rest, divisor % rest];
  return `${sign === "-" ? "-" : ""}${numerator / divisor}/${denominator / divisor}`;
}
