const YEAR_FIRST = /^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)/;
const YEAR_LAST = /^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)/;
const MONTH_NAMED = /^(?=.*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(.*?\b\d{4})\b/i;

/** A column of dates as YYYY-MM-DD, with nothing for a blank. It throws rather than guess what 01/02/2026 means. */
export function daysOf(column: unknown[]): (string | undefined)[] {
  const cells = column.map((cell) => String(cell ?? "").trim());
  const isDayAt = (place: number) => cells.some((cell) => Number(YEAR_LAST.exec(cell)?.[place]) > 12);
  const [dayFirst, monthFirst] = [isDayAt(1), isDayAt(2)];

  return cells.map((cell, i) => {
    if (!cell) return undefined;
    const refusal = (why: string) => new Error(`the date "${cell}" in row ${i + 1} ${why}; write dates as YYYY-MM-DD`);
    let [year, month, day] = YEAR_FIRST.exec(cell)?.slice(1).map(Number) ?? [];
    const [first, second, last] = YEAR_LAST.exec(cell)?.slice(1).map(Number) ?? [];
    const named = MONTH_NAMED.exec(cell)?.[1];
    if (last !== undefined) {
      if (dayFirst === monthFirst) throw refusal("may have its day or its month first");
      [year, month, day] = [last < 100 ? 2000 + last : last, dayFirst ? second : first, dayFirst ? first : second];
    } else if (named) {
      const date = new Date(`${named} UTC`);
      [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()];
    }
    const date = new Date(Date.UTC(Number(year), Number(month) - 1, day));
    if (date.getUTCMonth() + 1 !== month) throw refusal("cannot be read");
    return date.toISOString().slice(0, 10);
  });
}

const DAY = 86_400_000;
/** Ten years. An export that spans more has a mistyped date. */
const MOST_DAYS = 3653;

/** Every day from the earliest of these to the latest, so that a chart shows the days with no tickets too. */
export function daysBetween(days: string[]): string[] {
  const sorted = [...days].sort();
  const [first, last] = [sorted[0], sorted.at(-1)];
  if (!first || !last) return [];
  const length = (Date.parse(last) - Date.parse(first)) / DAY + 1;
  if (length > MOST_DAYS) throw new Error(`the dates run from ${first} to ${last}, which is over ten years`);
  return Array.from({ length }, (_, i) => new Date(Date.parse(first) + i * DAY).toISOString().slice(0, 10));
}
