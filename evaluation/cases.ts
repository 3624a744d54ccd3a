import { type Row, readRows } from "../config/rows/index.js";
import { cellText } from "../plugins/scorers/cells.js";
import { copyJson, isJsonObject, type Json, type JsonObject } from "../protocol/json.js";
import type { Case, EvaluateOptions, Rows } from "./types.js";
import { sideOf } from "./verdicts.js";

/** `hidden` are further columns that hold right answers. */
export async function* readCases(rows: Rows, options: EvaluateOptions, hidden: string[]): AsyncGenerator<Case> {
  const { field, expect, conversationField, approveField, answerField, by, pairwise = [] } = options;
  const named = (names: (string | undefined)[]) => [...new Set(names)].filter((name) => name !== undefined);
  // An agent that is given the whole row must not find the answer in it.
  const withheld = named([expect, approveField, answerField, ...hidden, ...pairwise]);
  const columns = named([field, expect, conversationField, by, ...hidden, ...pairwise]);
  // A row of JSON may leave out the cell of a wait that it does not have.
  const isJson = typeof rows !== "string" || /\.(jsonl?|ndjson|ya?ml)$/i.test(rows);
  if (!isJson) columns.push(...named([approveField, answerField]));

  for await (const row of typeof rows === "string" ? readRows(rows, { columns }) : givenRows(rows, columns)) {
    const { line } = row;
    if ("error" in row) {
      yield { line, input: null, expected: null, values: {}, problem: row.error };
      continue;
    }
    const { values } = row;
    const cell = (name?: string): Json => (name === undefined ? null : (values[name] ?? null));
    const rest = () => Object.fromEntries(Object.entries(values).filter(([name]) => !withheld.includes(name)));
    const [input, expected] = [field === undefined ? rest() : cell(field), cell(expect)];
    const conversation = cellText(cell(conversationField)) || undefined;
    const [first, second] = pairwise;
    if (first === undefined) {
      yield { line, input, expected, values, conversation };
      continue;
    }
    const side = expected === first ? "A" : expected === second ? "B" : sideOf(expected);
    const problem = side ? undefined : `the better answer must be 1, 2, A, B or tie, not "${cellText(expected)}"`;
    yield { line, input: { input, a: cell(first), b: cell(second) }, expected: side ?? expected, values, problem };
  }
}

/** A case of `pairwise` with its two answers in the other order. */
export function swapped(pair: Case): Case {
  if (pair.problem) return pair;
  const { input = null, a = null, b = null } = pair.input as JsonObject;
  const expected = pair.expected === "A" ? "B" : pair.expected === "B" ? "A" : pair.expected;
  return { ...pair, input: { input, a: b, b: a }, expected };
}

async function* givenRows(rows: Exclude<Rows, string>, columns: string[]): AsyncGenerator<Row> {
  let line = 0;
  for await (const row of rows) {
    line++;
    const values = copyJson(row);
    if (!isJsonObject(values)) yield { line, error: "the row is not an object" };
    else {
      const missing = columns.find((column) => !Object.hasOwn(values, column));
      yield missing === undefined ? { line, values } : { line, error: `there is no field "${missing}"` };
    }
  }
}
