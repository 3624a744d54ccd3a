import { stat } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { readRows } from "../../config/rows/index.js";
import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD, type JsonObject } from "../../protocol/json.js";
import { pooled } from "../../protocol/pool/pool.js";

/** Bytes. A smaller file is parsed in less time than a thread takes to start. */
const LARGE_FILE = 1_000_000;
/** Characters of JSON that the host decodes in one turn of its event loop. */
const PIECE = 250_000;

type Request = { file: string; columns?: string[]; onError: "fail" | "skip" };

/** Each piece is a JSON list of rows. Text crosses between threads far faster than objects do. */
type Parsed = { pieces: string[]; skipped: string[] };

/** All the rows of a file, and the faults of those that were skipped. A large file is parsed in the pool. */
export async function allRows(
  request: Request,
  signal: AbortSignal,
): Promise<{ rows: JsonObject[]; skipped: string[] }> {
  // The parser says why a file cannot be read.
  const stats = await stat(request.file).catch(() => undefined);
  const { pieces, skipped } = await (stats && stats.size >= LARGE_FILE ? parseInPool : parseFile)(request, signal);
  const rows: JsonObject[] = [];
  for (const piece of pieces) {
    if (rows.length > 0) await nextTurn(undefined, { signal });
    for (const row of JSON.parse(piece)) rows.push(row);
  }
  return { rows, skipped };
}

export async function parseFile({ file, columns, onError }: Request, signal?: AbortSignal): Promise<Parsed> {
  const pieces: string[][] = [];
  const skipped: string[] = [];
  let size = 0;
  for await (const row of readRows(file, { columns })) {
    signal?.throwIfAborted();
    if ("error" in row) {
      const problem = `${file}, line ${row.line}: ${row.error}`;
      if (onError === "fail") throw new ConclaveError("INVALID_INPUT", problem);
      skipped.push(problem);
      continue;
    }
    const text = JSON.stringify(row.values);
    if (size >= pieces.length * PIECE) pieces.push([]);
    pieces.at(-1)?.push(text);
    size += text.length;
    if (size > DEFAULT_MAX_PAYLOAD) {
      const advice = "conclave run --batch takes a file of any size";
      throw new ConclaveError("TOO_LARGE", `the rows of ${file} are over ${DEFAULT_MAX_PAYLOAD} bytes; ${advice}`);
    }
  }
  return { pieces: pieces.map((texts) => `[${texts.join()}]`), skipped };
}

const parseInPool = pooled(import.meta.url, parseFile);
