import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { ConclaveError, type ErrorData } from "../../protocol/errors.js";
import { IdTable } from "../../protocol/util/id-table.js";
import { type Backend, storeFailure } from "./backend.js";
import { flatten } from "./thread-writes.js";

export type Method = "open" | "get" | "list" | "search" | "commit" | "checkpoint" | "close";
export type Request = [id: number, method: Method, args: unknown[]];
export type Reply = [id: number, result: unknown, error?: ErrorData];

/** `checkpoint` works only if the module's backend has it. */
export type ThreadBackend = Backend & { checkpoint(): Promise<void> };

/** Milliseconds for which an exiting process waits for a thread to finish the work in hand. */
const HALT_LIMIT = 5000;

// libsql aborts the process if its thread is stopped in the middle of a call, so each thread is first halted.
const halts = new Set<() => void>();
process.on("exit", () => {
  for (const halt of halts) halt();
});

function startThread(): Worker {
  const halted = new Int32Array(new SharedArrayBuffer(4));
  // Some of the host's options, such as --input-type, would stop a thread from starting.
  const thread = new Worker(new URL("./thread-main.js", import.meta.url), { execArgv: [], workerData: halted });
  const halt = () => {
    thread.postMessage("halt");
    Atomics.wait(halted, 0, 0, HALT_LIMIT);
  };
  halts.add(halt);
  return thread.on("exit", () => halts.delete(halt));
}

/** Runs a backend, the `openBackend` of `module`, on a thread of its own, as its work blocks. */
export async function openOnThread(module: URL, path: string): Promise<ThreadBackend> {
  const thread = startThread();
  const pending = new IdTable<{ resolve(result: never): void; reject(error: unknown): void }>();
  let failure: ConclaveError | undefined;
  const unsent: Request[] = [];

  function fail(cause: Error): void {
    failure ??= storeFailure(path, cause);
    for (const { reject } of pending.values()) reject(failure);
    pending.clear();
  }

  function settle([id, result, error]: Reply): void {
    const caller = pending.get(id);
    pending.delete(id);
    if (!pending.size) thread.unref();
    if (error) caller?.reject(ConclaveError.from(error));
    else caller?.resolve(result as never);
  }

  function send(requests: Request[]): void {
    try {
      if (requests.length) thread.postMessage(requests);
    } catch (error) {
      // An argument that cannot be cloned fails its own request alone.
      if (requests.length > 1) for (const request of requests) send([request]);
      else for (const [id] of requests) settle([id, undefined, ConclaveError.from(error, "INVALID_INPUT").toJSON()]);
    }
  }

  const flush = () => send(unsent.splice(0));

  // The thread keeps the process alive only while a reply is due.
  function call<T>(method: Method, ...args: unknown[]): Promise<T> {
    return new Promise((resolve, reject) => {
      if (failure) throw failure;
      if (!pending.size) thread.ref();
      unsent.push([pending.add({ resolve, reject }), method, args]);
      // Waking the thread costs more than most reads, so those of one tick travel together.
      if (method !== "get" && method !== "list") flush();
      else if (unsent.length === 1) process.nextTick(flush);
    });
  }

  thread.on("message", (replies: Reply[]) => replies.forEach(settle));
  thread.on("error", fail).on("exit", () => fail(new Error("its thread has stopped")));

  async function close(): Promise<void> {
    if (failure) return;
    const exited = once(thread, "exit").catch(fail);
    await call("close").finally(() => {
      thread.ref();
      return exited;
    });
  }

  await call("open", module.href, path).catch(async (error) => {
    await close();
    throw error;
  });
  return {
    reach: "machine",
    isPipelined: true,
    get: (space, key) => call("get", [...space], key),
    list: (space, page) => call("list", [...space], page),
    search: (...args) => call("search", ...args),
    commit: (writes) => call("commit", flatten(writes)),
    checkpoint: () => call("checkpoint"),
    close,
  };
}
