import { createReadStream } from "node:fs";
import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD } from "../../protocol/json.js";
import { whyUnreadable } from "../unreadable.js";
import { jsonRows } from "./jsonl.js";
import type { Lines, Row } from "./types.js";

export type { Row };

const LINE_END = /\r\n|\n|\r/;

/**
 * Streams the rows of a CSV, TSV or JSONL file; `-` is standard input. `columns` are those that the caller needs: they
 * match in any letter case and appear in `values` as the caller spells them. A row that cannot be read is an `error`
 * row; a file that cannot be read, or lacks a column, is INVALID_INPUT.
 */
export async function* readRows(file: string, { columns = [] }: { columns?: string[] } = {}): AsyncIterable<Row> {
  const source = readLines(file);
  try {
    const { first, lines } = await peek(source);
    if (first === undefined) throw new Error("it is empty");
    if (first.startsWith("```")) throw new Error("it starts with a Markdown code fence; remove the ``` lines");
    const isJson = /\.(jsonl?|ndjson)$/i.test(file) || /^(\{|\[\s*(\{|$))/.test(first);
    const read = isJson ? jsonRows : (await import("./csv.js")).csvRows;
    for await (const rows of read(lines, columns)) for (const row of rows) yield row;
  } catch (cause) {
    const isEncoding = (cause as NodeJS.ErrnoException).code === "ERR_ENCODING_INVALID_ENCODED_DATA";
    const hint = isEncoding ? '; in a spreadsheet, save it as "CSV UTF-8"' : "";
    const name = file === "-" ? "standard input" : file;
    throw new ConclaveError("INVALID_INPUT", `cannot read ${name}: ${whyUnreadable(cause)}${hint}`, { cause });
  } finally {
    await source.return(undefined);
  }
}

async function* readLines(file: string): AsyncGenerator<string[]> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let unfinished = "";
  let afterReturn = false;
  for await (const bytes of file === "-" ? process.stdin : createReadStream(file)) {
    const text = decoder.decode(bytes, { stream: true });
    // A chunk may end between the two halves of a CRLF.
    const lines = (afterReturn && text.startsWith("\n") ? text.slice(1) : text).split(LINE_END);
    afterReturn = text.endsWith("\r");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    if (unfinished.length > DEFAULT_MAX_PAYLOAD) throw new Error(`a line is over ${DEFAULT_MAX_PAYLOAD} bytes long`);
    if (lines.length > 0) yield lines;
  }
  unfinished += decoder.decode();
  if (unfinished) yield [unfinished];
}

/** Gives the first line that is not blank, and all the lines still to be read. */
async function peek(source: AsyncGenerator<string[]>): Promise<{ first: string | undefined; lines: Lines }> {
  const seen: string[][] = [];
  let first: string | undefined;
  while (first === undefined) {
    const { done, value } = await source.next();
    if (done) break;
    seen.push(value);
    first = value.find((line) => line.trim())?.trim();
  }
  async function* lines(): Lines {
    yield* seen.splice(0);
    yield* source;
  }
  return { first, lines: lines() };
}
