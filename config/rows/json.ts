import { type Json, parseJson } from "../../protocol/json.js";
import { hasColumns, listRows, listsIn } from "./list.js";
import type { Lines, Row } from "./types.js";
import { wholeText } from "./whole.js";

/** "either" is one whole object with a list in it, which is a document unless another line follows. */
type Layout = "lines" | "document" | "either";

/** Tells from a file's name and first line how its JSON is laid out. Gives nothing for a file that is not JSON. */
export function jsonLayout(first: string, name: string, columns: string[]): Layout | undefined {
  const [isJson, isJsonl] = [/\.json$/i.test(name), /\.(jsonl|ndjson)$/i.test(name)];
  if (/^\[\s*([{"]|\]?$)|^\{$/.test(first) || (isJson && first.startsWith("["))) return "document";
  if (isJsonl) return "lines";
  if (!first.startsWith("{")) return isJson ? "lines" : undefined;
  if ("[{,:".includes(first.at(-1) as string)) return "document";
  try {
    const value: Json = JSON.parse(first);
    const isWrapper = columns.length > 0 ? !hasColumns(value, columns) : isJson;
    return isWrapper && listsIn(value).length > 0 ? "either" : "lines";
  } catch {
    return "lines";
  }
}

export async function documentRows(lines: Lines, columns: string[]): Promise<Row[]> {
  const text = await wholeText(lines);
  let document: Json;
  try {
    document = parseJson(text);
  } catch (cause) {
    throw new Error(`it is not valid JSON (${(cause as Error).message})`, { cause });
  }
  return listRows(document, columns, (key) => itemLines(text, key));
}

/** The line on which each item of a list starts, which JSON.parse does not tell. `text` is valid JSON. */
function itemLines(text: string, key: string | undefined): number[] {
  const lines: number[] = [];
  const listDepth = key === undefined ? 1 : 2;
  let [line, depth, previous, name] = [1, 0, "", ""];
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:\n]|[^\s"[\]{},:]+/g)) {
    if (token === "\n") {
      line++;
      continue;
    }
    if (depth === 1 && token === ":") name = JSON.parse(previous);
    const startsItem = depth === listDepth && (previous === "[" || previous === ",");
    if (startsItem && (key === undefined || name === key)) lines.push(line);
    if (token === "[" || token === "{") depth++;
    if (token === "]" || token === "}") depth--;
    previous = token;
  }
  return lines;
}
