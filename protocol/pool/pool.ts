import { availableParallelism } from "node:os";
import type { Piscina } from "piscina";
import { ConclaveError } from "../errors.js";
import type { Outcome, Task } from "./thread.js";

/** One core is left to the event loop. There are two threads at least, so that one long task does not stop the rest. */
const MAX_THREADS = Math.max(2, Math.min(8, availableParallelism() - 1));
const IDLE_MS = 10_000;
/** This is Node 20's default. Node 26 takes twice as much for each thread, and trains no faster for it. */
const LIMITS = { maxYoungGenerationSizeMb: 48 };

let pool: Promise<Piscina> | undefined;

/**
 * Gives a function that runs `work` in the process's one pool of threads, for work that would hold up the event loop.
 * `work` must be exported under its own name by the module at `url`, which the thread imports. Its input and output are
 * copied by structured clone. An abort takes the task from the queue, or ends its thread.
 */
export function pooled<Input, Output>(
  url: string,
  work: (input: Input) => Output | Promise<Output>,
): (input: Input, signal?: AbortSignal) => Promise<Output> {
  return async (input, signal) => {
    pool ??= startPool();
    const threads = await pool;
    const task: Task = { url, name: work.name, input };
    const entry = [new URL("./thread.js", import.meta.url).href, "perform", task];
    const outcome: Outcome = await threads.run(entry, { signal }).catch((error) => {
      signal?.throwIfAborted();
      throw error;
    });
    if ("error" in outcome) throw ConclaveError.from(outcome.error);
    return outcome.output as Output;
  };
}

async function startPool(): Promise<Piscina> {
  const { Piscina } = await import("piscina");
  const filename = new URL("./entry.cjs", import.meta.url).href;
  // The host's own flags, such as --input-type, may not suit a thread.
  const threads = new Piscina({
    filename,
    execArgv: [],
    resourceLimits: LIMITS,
    minThreads: 0,
    maxThreads: MAX_THREADS,
    idleTimeout: IDLE_MS,
  });
  // piscina emits an error only for a thread that has no task to fail, and starts another when one is needed.
  return threads.on("error", () => {});
}
