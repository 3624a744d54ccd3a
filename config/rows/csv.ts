import { setTimeout as delay } from "node:timers/promises";
import { HEAD } from "./columns.js";
import { findHeader, type Header, width } from "./header.js";
import { type CsvRecord, RecordReader } from "./records.js";
import type { Lines, Row } from "./types.js";

const PAUSE = 250;

export async function* csvRows(lines: Lines, columns: string[]): AsyncIterable<Row[]> {
  let head: string[] = [];
  let read: ReturnType<typeof open> | undefined;
  for await (const piece of withPauses(lines, () => !read)) {
    head = head.concat(piece ?? []);
    if (!read && head.length < HEAD && (piece || !startsWithHeader(head, columns))) continue;
    read ??= open(head, columns);
    yield read(head.splice(0), false);
  }
  yield (read ?? open(head, columns))(head, true);
}

/** Yields `undefined` once each time that the input pauses, as it may on a pipe. */
async function* withPauses(lines: Lines, isWanted: () => boolean): AsyncIterable<string[] | undefined> {
  const source = lines[Symbol.asyncIterator]();
  for (;;) {
    const next = source.next();
    if (isWanted() && !(await Promise.race([next, delay(PAUSE, undefined, { ref: false })]))) yield undefined;
    const { done, value } = await next;
    if (done) return;
    yield value;
  }
}

/** Whether the first line is clearly a header. Only then can parsing begin with fewer lines than usual. */
function startsWithHeader(head: string[], columns: string[]): boolean {
  try {
    return columns.length > 0 && head.length > 1 && findHeader(head, columns).line === 1;
  } catch {
    return false;
  }
}

function open(head: string[], columns: string[]): (lines: string[], last: boolean) => Row[] {
  const header = findHeader(head.slice(0, HEAD), columns);
  const reader = new RecordReader(header.delimiter);
  const ifTooWide = `put quotes round text that holds ${JSON.stringify(header.delimiter)}`;
  return (lines, last) => tableRows(reader.read(lines, last), header, ifTooWide);
}

/** `ifTooWide` is the advice for a row with more cells than the header. */
export function tableRows(records: CsvRecord[], header: Header, ifTooWide: string): Row[] {
  return records.filter((record) => isData(record, header)).map((record) => toRow(record, header, ifTooWide));
}

/** Leaves out the title, empty rows, and the header, which comes again where exports have been joined. */
function isData({ line, cells }: CsvRecord, header: Header): boolean {
  if (line <= header.line) return false;
  if (!cells) return true;
  const isHeader = header.names.length > 1 && header.cells.every((name, i) => name === cells[i]);
  return !isHeader && cells.some(Boolean);
}

function toRow({ line, cells }: CsvRecord, { names }: Header, ifTooWide: string): Row {
  if (!cells) return { line, error: "a quoted cell is not closed; a quote inside one is written as two" };
  if (cells.length < names.length || width(cells) > names.length) {
    const hint = cells.length > names.length ? `; ${ifTooWide}` : "";
    return { line, error: `the header has ${names.length} columns but this row has ${cells.length}${hint}` };
  }
  return { line, values: Object.fromEntries(names.map((name, i) => [name, cells[i] as string])) };
}
