import { didYouMean } from "../../protocol/settings/suggest.js";

/** How many lines or rows at the top of a file are searched for its columns. */
export const HEAD = 50;

function fold(name: string): string {
  return name.normalize("NFKC").trim().toLowerCase();
}

/** The names that may stand for `column`: those spelled exactly so, or else those that differ only in letter case. */
export function spellings(column: string, names: string[]): string[] {
  const exact = names.filter((name) => name === column);
  return exact.length > 0 ? exact : names.filter((name) => fold(name) === fold(column));
}

/** Returns the problem if `names` does not hold each of `columns` exactly once. */
export function columnProblem(columns: string[], names: string[], noun: "column" | "field"): string | undefined {
  for (const column of columns) {
    const { length } = spellings(column, names);
    if (length > 1) return `there are ${length} ${noun}s called "${column}"`;
    if (length === 1) continue;
    const shown = names.slice(0, 12).map((name) => JSON.stringify(name.slice(0, 40)));
    return `there is no ${noun} "${column}" (found ${shown.join(", ") || "none"})${didYouMean(column, names)}`;
  }
  return undefined;
}
