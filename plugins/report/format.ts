import type { BlockOf, Cell, Format, Point } from "./document.js";

type X = Point[0];

const DATE = /^\d{4}-\d\d(?!\d)/;

const plain = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const small = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const percent = new Intl.NumberFormat("en-US", { style: "percent", minimumFractionDigits: 1, signDisplay: "negative" });
const tick = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12 });
const tickPercent = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12, style: "percent" });

export function formatCell(cell: Cell, format?: Format): string {
  if (cell === null) return "–";
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  if (typeof cell === "string") return cell;
  return formatNumber(cell, format === "percent" ? percent : Math.abs(cell) < 1 ? small : plain);
}

/** A tick is a round number, so all its digits count. */
export function formatTick(value: number, format?: Format): string {
  return formatNumber(value, format === "percent" ? tickPercent : tick);
}

function formatNumber(value: number, style: Intl.NumberFormat): string {
  const isLong = value !== 0 && (Math.abs(value) < 1e-6 || Math.abs(value) >= 1e16);
  return isLong ? value.toExponential(2) : style.format(value);
}

export function formatRange([low, high]: [number, number], format?: Format): string {
  return `${formatCell(low, format)} to ${formatCell(high, format)}`;
}

/** A table's cells as text, and which of its columns hold numbers. */
export function layOut({ columns, rows }: BlockOf<"table">): { head: string[]; body: string[][]; numeric: boolean[] } {
  const specs = columns.map((column) => (typeof column === "string" ? { label: column } : column));
  return {
    head: specs.map(({ label }) => label),
    body: rows.map((row) => row.map((cell, i) => formatCell(cell, specs[i]?.format))),
    numeric: specs.map((_, i) => rows.some((row) => typeof row[i] === "number")),
  };
}

export function paragraphs(text: string): string[] {
  return text
    .split(/\n\s*\n/)
    .map((paragraph) => paragraph.trim())
    .filter(Boolean);
}

/** The x values of some lines in the order that they are drawn, and whether they are names rather than amounts. */
export function xValues(lines: Point[][]): { xs: X[]; named: boolean } {
  const xs = lines.reduce(merge, []);
  if (xs.every((x) => typeof x === "number")) return { xs: xs.sort((a, b) => a - b), named: false };
  return { xs: xs.every((x) => DATE.test(String(x))) ? xs.sort() : xs, named: true };
}

/** Adds the x values that are new, each before the known one that follows it in its own line. */
function merge(known: X[], line: Point[]): X[] {
  const before = new Map(known.map((x): [X, X[]] => [x, []]));
  let fresh: X[] = [];
  for (const x of new Set(line.map(([x]) => x))) {
    if (before.has(x)) {
      before.set(x, fresh);
      fresh = [];
    } else fresh.push(x);
  }
  return [...before].flatMap(([x, earlier]) => [...earlier, x]).concat(fresh);
}
