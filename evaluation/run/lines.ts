import { appendFileSync, closeSync, createReadStream, openSync } from "node:fs";
import { readLines } from "../../config/rows/lines.js";
import { whyUnreadable } from "../../config/unreadable.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { EvaluatedRow } from "../types.js";

/** A row holds an input, an output and details, each of which may be as large as a payload. */
const MAX_LINE = 256 * 2 ** 20;

export async function* linesOf(file: string): AsyncGenerator<string> {
  for await (const lines of readLines(createReadStream(file), MAX_LINE)) for (const line of lines) if (line) yield line;
}

export const asLines = (values: unknown[]): string => values.map((value) => `${JSON.stringify(value)}\n`).join("");

/** Gives `work` a function that writes to the file at once, so that a killed process has lost nothing that it wrote. */
export async function writing<T>(
  file: string | undefined,
  flag: "w" | "a",
  work: (write: (text: string) => void) => Promise<T>,
): Promise<T> {
  if (file === undefined) return work(() => {});
  const descriptor = openSync(file, flag);
  try {
    return await work((text) => appendFileSync(descriptor, text));
  } finally {
    closeSync(descriptor);
  }
}

/** The rows of an evaluation's `out` file, one case at a time. */
export async function* readResults(file: string): AsyncGenerator<EvaluatedRow[]> {
  let [group, number]: [EvaluatedRow[], number] = [[], 0];
  try {
    for await (const line of linesOf(file)) {
      number++;
      const row = parseRow(line);
      if (!row) throw new Error(`line ${number} is not a row that --out wrote`);
      if (group[0] && group[0].row !== row.row) {
        yield group;
        group = [];
      }
      group.push(row);
    }
    if (number === 0) throw new Error("it is empty");
  } catch (cause) {
    throw new ConclaveError("INVALID_INPUT", `cannot read ${file}: ${whyUnreadable(cause)}`, { cause });
  }
  yield group;
}

export function parseRow(line: string): EvaluatedRow | undefined {
  try {
    const row = JSON.parse(line) as EvaluatedRow;
    return row.row > 0 && typeof row.agent === "string" && row.scores && row.usage ? row : undefined;
  } catch {
    return undefined;
  }
}
