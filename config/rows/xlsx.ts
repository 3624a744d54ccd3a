import readWorkbook from "read-excel-file/node";
import { calendarOf, cellText, numberText, withPlainDateFormats } from "./cells.js";
import { HEAD } from "./columns.js";
import { tableRows } from "./csv.js";
import { findHeader } from "./header.js";
import type { Row } from "./types.js";

const STRAY_CELL = "give each column a name, or clear the cells beside the table";

/** The rows of the one sheet that has the columns. A row's `line` is its number in that sheet. */
export async function sheetRows(workbook: Buffer, columns: string[]): Promise<Row[]> {
  const tables = new Map<string, Row[]>();
  const calendar = calendarOf(workbook);
  let failure: Error | undefined;
  for (const { sheet, data } of await readWorkbook(withPlainDateFormats(workbook), { parseNumber: numberText })) {
    const cells = data.map((row) => row.map((cell) => cellText(cell, calendar)));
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
  return tableRows(records, findHeader(head, columns, ["\t"]), STRAY_CELL);
}
