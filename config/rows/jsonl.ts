import { isJsonObject, type Json, parseJson } from "../../protocol/json.js";
import { columnProblem, HEAD, spellings } from "./columns.js";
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
      if (!readable && /^(\[\s*(\{.*)?|\{)$/.test(text)) {
        throw new Error("it is one JSON document, not one object on each line; `jq -c '.[]'` converts an array");
      }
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

function unreadable([first]: Row[]): Error {
  const { line, error } = first as Extract<Row, { error: string }>;
  return new Error(`line ${line}: ${error}`);
}

function parseRow(text: string, line: number, columns: string[]): Row {
  let values: Json;
  try {
    values = parseJson(text);
  } catch (error) {
    return { line, error: `it is not valid JSON (${(error as Error).message})` };
  }
  if (!isJsonObject(values)) return { line, error: "it is not a JSON object" };
  for (const column of columns) {
    if (Object.hasOwn(values, column)) continue;
    const names = Object.keys(values);
    const error = columnProblem([column], names, "field");
    if (error) return { line, error };
    const name = spellings(column, names)[0] as string;
    values[column] = values[name] as Json;
    if (!columns.includes(name)) delete values[name];
  }
  return { line, values };
}
