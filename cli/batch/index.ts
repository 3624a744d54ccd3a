import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Row, readRows } from "../../config/rows/index.js";
import { type Conclave, ConclaveError, type Json, type Result } from "../../index.js";
import type { Batch } from "../../orchestrator/runs/batches.js";
import { failure } from "../../protocol/call/replies.js";
import { asJson, printable, printNote } from "../print.js";
import { aborted, requireAgent } from "../shared.js";
import { forPeople, type Outcome, Progress } from "./display.js";
import { inOrder } from "./in-order.js";

export interface BatchOptions extends Omit<Batch, "id" | "hash" | "agent"> {
  id?: string;
  agent?: string;
  record?: boolean;
  /** Also retries the failed rows. With `force`, it does so even if the definition has changed. */
  resume?: { force?: boolean };
}

/** Runs each row of a file. A row that has a finished record is answered from it, so a resumed output is whole. */
export async function runBatch(app: Conclave, options: BatchOptions, stop: AbortSignal): Promise<void> {
  const { id = randomUUID(), agent = app.entry, record = app.records, resume, ...settings } = options;
  const { field, conversation, user, concurrency, json } = settings;
  const [file, out] = [settings.file === "-" ? "-" : resolve(settings.file), settings.out && resolve(settings.out)];
  await requireAgent(app, agent);
  if (out && (await realpath(out).catch(() => "")) === (await realpath(file).catch(() => "-"))) {
    throw new ConclaveError("INVALID_INPUT", "--out names the batch's own input, which it would overwrite");
  }

  // Every check that can refuse the batch runs before the output file is emptied.
  const rows = readRows(file, { columns: field === undefined ? undefined : [field] })[Symbol.asyncIterator]();
  const stopped = aborted(stop).then(() => {
    throw new ConclaveError("CANCELLED", "the batch was stopped before its first row");
  });
  const first = await Promise.race([rows.next(), stopped]);
  // A pipe cannot be read twice.
  const isResumable = record && (await stat(file).catch(() => undefined))?.isFile();
  if (isResumable) {
    await app.runs.batches.claim({ ...settings, id, agent, file, out, hash: await hashOf(file) }, resume?.force);
    printNote(`batch ${id}`);
  }
  if (out) await mkdir(dirname(out), { recursive: true });
  const output = out ? createWriteStream(out) : process.stdout;
  if (out) await once(output, "open");

  const attempt = (input: Json, runId: string): Promise<Result> => {
    const begin = () => app.run(input, { agent, conversation, user, runId, record, signal: stop });
    if (!resume) return begin();
    return app.runs
      .resume(runId, { ...resume, signal: stop })
      .catch((error: ConclaveError) => (error.code === "NOT_FOUND" ? begin() : failure(runId, error)));
  };
  const run = async (row: Row, number: number): Promise<Outcome> => {
    const runId = `${id}.${number}`;
    if ("error" in row) {
      const unreadable = new ConclaveError("INVALID_INPUT", `line ${row.line}: ${row.error}`);
      return { input: undefined, result: failure(runId, unreadable) };
    }
    const input = field === undefined ? row.values : (row.values[field] ?? null);
    return { input, result: await attempt(input, runId) };
  };

  const progress = new Progress(Boolean(out) || !process.stdout.isTTY);
  const placements = new Map(
    app.plugins().map(({ name, isolation, state, group }) => [name, state === "remote" ? `group ${group}` : isolation]),
  );
  async function* lines(): AsyncGenerator<string> {
    for await (const outcome of inOrder(first, rows, concurrency, run, stop)) {
      progress.count(outcome.result.ok);
      yield `${json || out ? asJson(outcome.result) : forPeople(outcome, placements)}\n`;
    }
  }
  try {
    await pipeline(lines, output, { end: Boolean(out) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") throw error;
  } finally {
    progress.finish();
  }
  if (progress.failed || stop.aborted) process.exitCode = 1;
  if (isResumable && stop.aborted && stop.reason !== "SIGPIPE")
    console.error(`To finish it: conclave resume ${printable(id)}`);
}

async function hashOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  return hash.digest("hex");
}
