import readWorkbook from "read-excel-file/node";
import { HEAD } from "./columns.js";
import { tableRows } from "./csv.js";
import { findHeader } from "./header.js";
import type { Row } from "./types.js";

/** Excel keeps 15 digits of a number, and writes the binary noise that follows them. */
function numberText(written: string): string {
  return /^-?\d+$/.test(written) ? written : String(Number(Number(written).toPrecision(15)));
}

/** Cells become text, as in a CSV file, so that both give the same rows. */
function cellText(cell: unknown): string {
  if (!(cell instanceof Date)) return String(cell ?? "");
  const toSeconds = new Date(Math.round(cell.getTime() / 1000) * 1000).toISOString().slice(0, 19);
  // A time with no date is a fraction of the workbook's first day.
  return toSeconds.replace(/^1899-12-3.T|T00:00:00$/, "");
}

/** The rows of the first sheet that has the columns. A row's `line` is its number in that sheet. */
export async function sheetRows(workbook: Buffer, columns: string[]): Promise<Row[]> {
  const sheets = await readWorkbook(workbook, { parseNumber: numberText });
  let failure: Error | undefined;
  for (const { sheet, data } of sheets) {
    const records = data.map((row, i) => ({ line: i + 1, cells: row.map(cellText) }));
    if (!records.some(({ cells }) => cells.some(Boolean))) continue;
    const quoted = (cell: string): string => `"${cell.replaceAll('"', '""').replace(/[\r\n]+/g, " ")}"`;
    const head = records.slice(0, HEAD).map(({ cells }) => cells.map(quoted).join("\t"));
    try {
      return tableRows(records, findHeader(head, columns, ["\t"]));
    } catch (cause) {
      failure ??= new Error(`in the sheet "${sheet}", ${(cause as Error).message}`, { cause });
      if (columns.length === 0) break;
    }
  }
  throw failure ?? new Error("it is empty");
}
