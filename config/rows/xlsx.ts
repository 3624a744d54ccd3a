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

/** The rows of the one sheet that has the columns. A row's `line` is its number in that sheet. */
export async function sheetRows(workbook: Buffer, columns: string[]): Promise<Row[]> {
  const tables = new Map<string, Row[]>();
  let failure: Error | undefined;
  for (const { sheet, data } of await readWorkbook(workbook, { parseNumber: numberText })) {
    const cells = data.map((row) => row.map(cellText));
    if (!cells.some((row) => row.some(Boolean))) continue;
    try {
      tables.set(sheet, rowsOf(cells, columns));
    } catch (cause) {
      failure ??= new Error(`in the sheet "${sheet}", ${(cause as Error).message}`, { cause });
    }
  }
  // A sheet with one column beside one with more is a cover, or notes.
  const filled = [...tables].filter(([, rows]) => rows.length > 0);
  const wide = filled.filter(([, rows]) => rows.some((row) => "values" in row && Object.keys(row.values).length > 1));
  const [chosen, other] = wide.length > 0 || (failure && columns.length === 0) ? wide : filled;
  if (chosen && other) {
    throw new Error(
      `the sheets "${chosen[0]}" and "${other[0]}" both have rows; name a column that only one has, or keep one`,
    );
  }
  if (!chosen && (failure || tables.size === 0)) throw failure ?? new Error("it is empty");
  return chosen?.[1] ?? [];
}

function rowsOf(sheet: string[][], columns: string[]): Row[] {
  const left = (sheet[0] ?? []).findIndex((_, column) => sheet.some((row) => row[column]));
  const records = sheet.map((row, i) => ({ line: i + 1, cells: row.slice(left) }));
  const quoted = (cell: string): string => `"${cell.replaceAll('"', '""').replace(/[\r\n]+/g, " ")}"`;
  const head = records.slice(0, HEAD).map(({ cells }) => cells.map(quoted).join("\t"));
  return tableRows(records, findHeader(head, columns, ["\t"]));
}
