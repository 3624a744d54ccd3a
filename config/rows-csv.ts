import type { Lines, Row } from "./rows.js";
import { HEAD } from "./rows-columns.js";
import { findHeader, type Header, width } from "./rows-header.js";
import { type CsvRecord, RecordReader } from "./rows-records.js";

export async function* csvRows(lines: Lines, columns: string[]): AsyncIterable<Row[]> {
  let head: string[] = [];
  let read: ReturnType<typeof open> | undefined;
  for await (const piece of lines) {
    head = head.concat(piece);
    if (!read && head.length < HEAD) continue;
    read ??= open(head, columns);
    yield read(head.splice(0), false);
  }
  yield (read ?? open(head, columns))(head, true);
}

function open(head: string[], columns: string[]): (lines: string[], last: boolean) => Row[] {
  const header = findHeader(head.slice(0, HEAD), columns);
  const reader = new RecordReader(header.delimiter);
  return (lines, last) =>
    reader
      .read(lines, last)
      .filter((record) => isData(record, header))
      .map((record) => toRow(record, header));
}

/** Leaves out the title, empty rows, and the header, which comes again where exports have been joined. */
function isData({ line, cells }: CsvRecord, header: Header): boolean {
  if (line <= header.line) return false;
  if (!cells) return true;
  const isHeader = header.names.length > 1 && header.cells.every((name, i) => name === cells[i]);
  return !isHeader && cells.some(Boolean);
}

function toRow({ line, cells }: CsvRecord, { names, delimiter }: Header): Row {
  if (!cells) return { line, error: "a quoted cell is not closed; a quote inside one is written as two" };
  if (cells.length < names.length || width(cells) > names.length) {
    const hint = cells.length > names.length ? `; put quotes round text that holds ${JSON.stringify(delimiter)}` : "";
    return { line, error: `the header has ${names.length} columns but this row has ${cells.length}${hint}` };
  }
  return { line, values: Object.fromEntries(names.map((name, i) => [name, cells[i] as string])) };
}
