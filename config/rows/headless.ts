const KINDS = {
  number: /^[-+$€£]?\d[\d.,]*%?$/,
  date: /^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b/,
  address: /^[^\s@]+@[^\s@]+$|^https?:\/\//,
  sentence: /^(\S+\s+){3}\S|\s\S+[.?!]$|[。？！，]|[\p{sc=Han}\p{sc=Hiragana}]{8}/u,
};

type Kind = keyof typeof KINDS;

function kindOf(cell: string): Kind | undefined {
  const start = cell.slice(0, 200);
  return (Object.keys(KINDS) as Kind[]).find((kind) => KINDS[kind].test(start));
}

/**
 * Whether the row that was taken for a header is data: one of its cells is like those below it, and none is a name
 * above cells of another kind.
 */
export function isHeadless(header: string[], rows: string[][]): boolean {
  const below = rows.filter((row) => row.join() !== header.join());
  // pandas numbers the columns of a table that has no names.
  if (header.length > 1 && header.every((cell, i) => cell === String(i))) return false;
  const verdicts = header.map((cell, i) => {
    const column = below.map((row) => row[i] ?? "").filter(Boolean);
    if (!cell || column.length === 0) return undefined;
    const kinds = column.map(kindOf);
    const own = kindOf(cell);
    // A report may have a column for each year or month.
    if (i > 0 && /^(19|20)\d\d$/.test(cell)) return undefined;
    if (own && 2 * kinds.filter((kind) => kind === own).length >= kinds.length) return "data";
    if (kinds[0] && kinds[0] !== "sentence" && kinds.every((kind) => kind === kinds[0])) return "name";
    return column.includes(cell) && header.length > 1 && !kinds.includes("sentence") ? "data" : undefined;
  });
  return verdicts.includes("data") && !verdicts.includes("name");
}
