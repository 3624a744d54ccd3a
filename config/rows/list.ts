import { isJsonObject, type Json } from "../../protocol/json.js";
import { columnProblem, spellings } from "./columns.js";
import type { Row } from "./types.js";

/** Makes a row of a parsed value, with `columns` spelled as the caller spells them. */
export function objectRow(values: Json, line: number, columns: string[]): Row {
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

/** The error for a file none of whose rows could be read. */
export function unreadable([first]: Row[]): Error {
  return new Error(first && "error" in first ? `line ${first.line}: ${first.error}` : "its list of rows is empty");
}

export function hasColumns(value: Json, columns: string[]): boolean {
  return isJsonObject(value) && !columnProblem(columns, Object.keys(value), "field");
}

/** The keys of an object under which there is a list of objects. */
export function listsIn(value: Json): string[] {
  const entries = isJsonObject(value) ? Object.entries(value) : [];
  return entries.filter(([, list]) => Array.isArray(list) && list.some(isJsonObject)).map(([key]) => key);
}

/**
 * The rows of a whole document: a list, or an object with one list of rows. `linesOf` gives the line of each item of
 * the list under a key, or of the document itself.
 */
export function listRows(document: Json, columns: string[], linesOf: (key?: string) => number[]): Row[] {
  const key = Array.isArray(document) ? undefined : rowsKey(document, columns);
  const items = (key === undefined ? document : (document as Record<string, Json>)[key]) as Json[];
  const lines = linesOf(key);
  const rows = items.map((item, i) => {
    const line = lines[i] ?? 1;
    if (isJsonObject(item)) return objectRow(item, line, columns);
    if (typeof item === "string" && columns.length === 1) return { line, values: { [columns[0] as string]: item } };
    return {
      line,
      error: `it has no named fields${typeof item === "string" ? "; name one column for plain texts" : ""}`,
    };
  });
  if (!rows.some((row) => "values" in row)) throw unreadable(rows);
  return rows;
}

function rowsKey(document: Json, columns: string[]): string {
  const lists = listsIn(document);
  const fitting = lists.filter((key) =>
    (document as Record<string, Json[]>)[key]?.some((row) => hasColumns(row, columns)),
  );
  const [key, other] = fitting.length > 0 ? fitting : lists;
  if (key === undefined) throw new Error("it is one document with no list of rows that have named fields");
  if (other !== undefined) throw new Error(`it has more than one list of rows ("${key}", "${other}"); keep one`);
  return key;
}
