import { readRows } from "../config/rows/index.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";

export type Columns = { field?: string; expect: string; conversationField?: string };

/** A row to score. One that could not be read has a `problem`, and counts as a failure. */
export type Case = { line: number; input: Json; expected: Json; conversation?: string; problem?: string };

/** Reads the whole file first, so that a fault in it shows before any call is paid for. */
export async function readCases(file: string, { field, expect, conversationField }: Columns): Promise<Case[]> {
  const columns = [...new Set([field, expect, conversationField])].filter((name) => name !== undefined);
  const cases: Case[] = [];
  for await (const row of readRows(file, { columns })) {
    if ("error" in row) {
      cases.push({ line: row.line, input: null, expected: null, problem: row.error });
      continue;
    }
    // An agent that is given the whole row must not find the answer in it.
    const { [expect]: expected = null, ...rest } = row.values;
    const input = field === undefined ? rest : (row.values[field] as Json);
    const conversation = conversationField && cellText(row.values[conversationField] ?? null);
    cases.push({ line: row.line, input, expected, conversation: conversation || undefined });
  }
  if (cases.length === 0) throw new ConclaveError("INVALID_INPUT", `${file} has no rows to score`);
  return cases;
}

/** A value as a CSV cell would hold it. */
export function cellText(value: Json): string {
  return typeof value === "string" ? value.trim() : value === null ? "" : JSON.stringify(value);
}
