import { createReadStream } from "node:fs";
import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD } from "../../protocol/json.js";
import { whyUnreadable } from "../unreadable.js";
import { documentRows, jsonLayout } from "./json.js";
import { jsonRows } from "./jsonl.js";
import { peek, peekLines, readLines } from "./lines.js";
import type { Row } from "./types.js";
import { MAX_WHOLE, wholeBytes } from "./whole.js";

export type { Row };

/** The first bytes of a file, as Latin-1. */
const ZIP = ["PK\x03\x04", "PK\x05\x06"];
const REFUSED: Record<string, string> = {
  "\xd0\xcf\x11\xe0": "it is an old Excel file, or has a password; save it as XLSX with none",
  "\x1f\x8b": "it is compressed with gzip; unpack it first",
  "PAR1\x15": "it is a Parquet file; export it as CSV or JSONL",
  "%PDF-": "it is a PDF, which has no rows",
};

const YAML_START = /^(---$|%YAML|- +["']?[\w-]+["']?:( |$)|nlu:$|version: *["']?[\d.]+["']?$)/;

/**
 * Gives the rows of a CSV, JSONL, JSON, YAML or XLSX file, or of one in a zip; `-` is standard input. CSV and JSONL are
 * streamed. `columns` are those that the caller needs: they match in any letter case and appear in `values` as the
 * caller spells them. A row that cannot be read is an `error` row; a file that cannot be read, or lacks a column, is
 * INVALID_INPUT.
 */
export async function* readRows(file: string, { columns = [] }: { columns?: string[] } = {}): AsyncIterable<Row> {
  const stream = file === "-" ? process.stdin : createReadStream(file);
  try {
    for await (const rows of await fromBytes(stream, file, columns)) for (const row of rows) yield row;
  } catch (cause) {
    const isEncoding = (cause as NodeJS.ErrnoException).code === "ERR_ENCODING_INVALID_ENCODED_DATA";
    const hint = isEncoding ? '; in a spreadsheet, save it as "CSV UTF-8"' : "";
    const name = file === "-" ? "standard input" : file;
    throw new ConclaveError("INVALID_INPUT", `cannot read ${name}: ${whyUnreadable(cause)}${hint}`, { cause });
  } finally {
    stream.destroy();
  }
}

type Batches = AsyncIterable<Row[]> | Row[][];

async function fromBytes(source: AsyncIterable<Buffer>, name: string, columns: string[]): Promise<Batches> {
  const { seen, all: chunks } = await peek(source, ({ length }) => length > 0);
  const start = seen[0]?.toString("latin1", 0, 8) ?? "";
  for (const [signature, cause] of Object.entries(REFUSED)) if (start.startsWith(signature)) throw new Error(cause);
  if (!ZIP.some((signature) => start.startsWith(signature))) return fromText(chunks, name, columns);

  const { unpack } = await import("./zip.js");
  const packed = unpack(await wholeBytes(chunks));
  if ("workbook" in packed) return [await (await import("./xlsx.js")).sheetRows(packed.workbook, columns)];
  return fromText(packed.chunks, packed.name, columns);
}

async function fromText(chunks: AsyncIterable<Uint8Array>, name: string, columns: string[]): Promise<Batches> {
  const source = readLines(chunks, /\.json$/i.test(name) ? MAX_WHOLE : DEFAULT_MAX_PAYLOAD);
  const { head, lines } = await peekLines(source, 1);
  const [first] = head;
  if (first === undefined) throw new Error("it is empty");
  if (first.startsWith("```")) throw new Error("it starts with a Markdown code fence; remove the ``` lines");
  if (/\.ya?ml$/i.test(name) || (YAML_START.test(first) && !/\.[ct]sv$/i.test(name))) {
    return [await (await import("./yaml.js")).yamlRows(lines, columns)];
  }
  const layout = jsonLayout(first, name, columns);
  if (!layout) return (await import("./csv.js")).csvRows(lines, columns);
  if (layout === "lines") return jsonRows(lines, columns);
  if (layout === "document") return [await documentRows(lines, columns)];
  const ahead = await peekLines(lines, 2);
  return ahead.head.length > 1 ? jsonRows(ahead.lines, columns) : [await documentRows(ahead.lines, columns)];
}
