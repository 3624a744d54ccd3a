import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Row, readRows } from "../config/rows.js";
import { type Conclave, ConclaveError, type Json, type Result } from "../index.js";
import { BATCHES, FORMAT } from "../orchestrator/durable/records.js";
import { failure } from "../orchestrator/runs.js";
import { asText, oneLine, styled } from "./print.js";
import { requireAgent } from "./shared.js";

/** All that is needed to run a batch again. Row n is the recorded run `<id>.<n>`. */
export type Batch = {
  id: string;
  file: string;
  field?: string;
  agent?: string;
  conversation?: string;
  user?: string;
  concurrency: number;
  out?: string;
  json?: boolean;
};

type SavedBatch = Batch & { format: number; hash: string; startedAt: number };
type Outcome = { input: Json | undefined; result: Result };
type Attempt = (input: Json, runId: string) => Promise<Result>;

/** Rows that may finish ahead of a slow one, for each that runs at once. It bounds memory, as order must be kept. */
const LOOKAHEAD = 16;

export async function startBatch(
  app: Conclave,
  options: Omit<Batch, "id"> & { id?: string; record?: boolean },
  stop: AbortSignal,
): Promise<void> {
  const { record = app.records, id = randomUUID(), ...rest } = options;
  const batch: Batch = {
    ...rest,
    id,
    file: rest.file === "-" ? "-" : resolve(rest.file),
    out: rest.out && resolve(rest.out),
  };
  // A pipe cannot be read twice.
  const isResumable = record && (await stat(batch.file).catch(() => undefined))?.isFile();
  const remember = async () => {
    const saved: SavedBatch = { ...batch, format: FORMAT, hash: await hashOf(batch.file), startedAt: Date.now() };
    await (await app.store()).put(BATCHES, id, saved);
    console.error(styled("dim", `batch ${id}`, process.stderr));
  };
  const { agent, conversation, user } = batch;
  const attempt: Attempt = (input, runId) => app.run(input, { agent, conversation, user, runId, record, signal: stop });
  await runBatch(app, batch, attempt, stop, isResumable ? remember : undefined);
  if (stop.aborted && stop.reason !== "SIGPIPE" && isResumable) console.error(`To finish it: conclave resume ${id}`);
}

export async function findBatch(app: Conclave, id: string): Promise<SavedBatch | undefined> {
  return (await (await app.store()).get(BATCHES, id))?.value as SavedBatch | undefined;
}

/** Finished rows are answered from their records, so the output is whole again. */
export async function resumeBatch(
  app: Conclave,
  batch: SavedBatch,
  force: boolean | undefined,
  stop: AbortSignal,
): Promise<void> {
  if ((await hashOf(batch.file)) !== batch.hash) {
    throw new ConclaveError(
      "CONFLICT",
      `${batch.file} has changed since batch ${batch.id} began; restore it, or start a new batch`,
    );
  }
  // The first row that ran speaks for the batch; one that was unreadable has no record.
  for (let row = 1; !force && row <= 1000; row++) {
    const isMissing = await app.runs.requireUnchanged(`${batch.id}.${row}`).catch((error: ConclaveError) => {
      if (error.code !== "NOT_FOUND") throw error;
      return true;
    });
    if (!isMissing) break;
  }
  const { agent, conversation, user } = batch;
  const attempt: Attempt = (input, runId) =>
    app.runs.resume(runId, { force, signal: stop }).catch((error: ConclaveError) => {
      if (error.code !== "NOT_FOUND") return failure(runId, error);
      return app.run(input, { agent, conversation, user, runId, record: true, signal: stop });
    });
  await runBatch(app, batch, attempt, stop);
}

async function runBatch(
  app: Conclave,
  batch: Batch,
  attempt: Attempt,
  stop: AbortSignal,
  onStart?: () => Promise<void>,
): Promise<void> {
  await requireAgent(app, batch.agent);
  if (batch.out && (await realpath(batch.out).catch(() => "")) === (await realpath(batch.file).catch(() => "-"))) {
    throw new ConclaveError("INVALID_INPUT", "--out names the batch's own input, which it would overwrite");
  }
  const rows = readRows(batch.file, { columns: batch.field === undefined ? undefined : [batch.field] })[
    Symbol.asyncIterator
  ]();
  // A file that cannot be read is found out here, before the output is emptied.
  const first = await rows.next();
  await onStart?.();

  const progress = new Progress(Boolean(batch.out) || !process.stdout.isTTY);
  const placements = new Map(
    app.plugins().map(({ name, isolation, state, group }) => [name, state === "remote" ? `group ${group}` : isolation]),
  );
  const format = (outcome: Outcome) =>
    batch.json || batch.out ? JSON.stringify(outcome.result) : forPeople(outcome, placements);
  const run = async (row: Row, number: number): Promise<Outcome> => {
    const runId = `${batch.id}.${number}`;
    if ("error" in row)
      return {
        input: undefined,
        result: failure(runId, new ConclaveError("INVALID_INPUT", `line ${row.line}: ${row.error}`)),
      };
    const input = batch.field === undefined ? row.values : (row.values[batch.field] ?? null);
    return { input, result: await attempt(input, runId) };
  };
  async function* lines(): AsyncGenerator<string> {
    for await (const outcome of inOrder(first, rows, batch.concurrency, run, stop)) {
      progress.count(outcome.result.ok);
      yield `${format(outcome)}\n`;
    }
  }
  const output: Writable = batch.out ? createWriteStream(batch.out) : process.stdout;
  try {
    await pipeline(lines, output, { end: Boolean(batch.out) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPIPE") throw error;
  } finally {
    progress.finish();
  }
  if (progress.failed || stop.aborted) process.exitCode = 1;
}

/** Runs `concurrency` rows at a time, and yields each outcome as soon as all before it are out. */
async function* inOrder<T, R>(
  first: IteratorResult<T>,
  rows: AsyncIterator<T>,
  concurrency: number,
  run: (row: T, number: number) => Promise<R>,
  stop: AbortSignal,
): AsyncGenerator<R> {
  const started: Promise<R>[] = [];
  let [running, isFed, isAbandoned] = [0, false, false];
  let [wakeFeeder, wakeReader] = [() => {}, () => {}];
  const finished = () => {
    running--;
    wakeFeeder();
  };
  const feed = async () => {
    for (let row = first, number = 1; !row.done; row = await rows.next()) {
      while (!isAbandoned && (running >= concurrency || started.length >= concurrency * LOOKAHEAD)) {
        await new Promise<void>((wake) => {
          wakeFeeder = wake;
        });
      }
      if (stop.aborted || isAbandoned) return;
      running++;
      started.push(run(row.value, number++).finally(finished));
      wakeReader();
      // Rows that need no I/O would otherwise keep Ctrl-C and timers from ever being seen.
      if (number % 1024 === 0) await new Promise(setImmediate);
    }
  };
  const feeding = feed().finally(() => {
    isFed = true;
    wakeReader();
  });
  feeding.catch(() => {});
  stop.addEventListener("abort", () => wakeReader());
  try {
    while (started.length || !(isFed || stop.aborted)) {
      const next = started.shift();
      wakeFeeder();
      if (next) yield await next;
      else {
        await new Promise<void>((wake) => {
          wakeReader = wake;
        });
      }
    }
    if (isFed) await feeding;
  } finally {
    isAbandoned = true;
    wakeFeeder();
  }
}

function forPeople({ input, result }: Outcome, placements: Map<string, string>): string {
  const { agent, confidence, by } = result.details;
  const lines = [styled("bold", oneLine(input, 160))];
  if (typeof agent === "string") {
    const facts = [
      typeof confidence === "number" && `${Math.round(confidence * 100)}% confident`,
      by && `by ${by}`,
      `ran: ${placements.get(agent)}`,
    ];
    lines.push(`  → ${styled("cyan", asText(agent))} ${styled("dim", `(${facts.filter(Boolean).join(", ")})`)}`);
  }
  const reply = result.ok
    ? asText(result.output)
    : `${styled("red", result.error.code)}: ${asText(result.error.message)}`;
  return `${[...lines, reply.replace(/^/gm, "  ")].join("\n")}\n`;
}

class Progress {
  done = 0;
  failed = 0;
  private readonly startedAt = Date.now();
  private readonly timer: NodeJS.Timeout | undefined;

  /** `isQuiet`: the results themselves are not scrolling past on the terminal. */
  constructor(isQuiet: boolean) {
    if (isQuiet && process.stderr.isTTY) this.timer = setInterval(() => process.stderr.write(`\r\x1b[K${this}`), 200);
  }

  count(ok: boolean): void {
    this.done++;
    if (!ok) this.failed++;
  }

  finish(): void {
    clearInterval(this.timer);
    console.error(`${this.timer ? "\r\x1b[K" : ""}${styled("dim", String(this), process.stderr)}`);
  }

  toString(): string {
    return `${this.done} ${this.done === 1 ? "row" : "rows"}, ${this.failed} failed, ${((Date.now() - this.startedAt) / 1000).toFixed(1)} s`;
  }
}

async function hashOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash).catch((error: Error) => {
    throw new ConclaveError("INVALID_INPUT", `cannot read ${file}: ${error.message}`);
  });
  return hash.digest("hex");
}
