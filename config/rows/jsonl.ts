import { parseJson } from "../../protocol/json.js";
import { HEAD } from "./columns.js";
import { objectRow, unreadable } from "./list.js";
import type { Lines, Row } from "./types.js";

export async function* jsonRows(lines: Lines, columns: string[]): AsyncIterable<Row[]> {
  let line = 0;
  let rows: Row[] = [];
  // Bad rows are held back until a good row shows that the file as a whole is JSONL.
  let readable = false;
  for await (const piece of lines) {
    for (const written of piece) {
      line++;
      // This also takes off the byte order mark of each file where several have been joined.
      const text = written.trim();
      if (!text) continue;
      const row = parseRow(text, line, columns);
      rows.push(row);
      readable ||= "values" in row;
      if (!readable && rows.length >= HEAD) throw unreadable(rows);
    }
    if (!readable) continue;
    yield rows;
    rows = [];
  }
  if (!readable) throw unreadable(rows);
}

function parseRow(text: string, line: number, columns: string[]): Row {
  try {
    return objectRow(parseJson(text), line, columns);
  } catch (error) {
    return { line, error: `it is not valid JSON (${(error as Error).message})` };
  }
}
