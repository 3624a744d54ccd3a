import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { ConclaveError, type ErrorData } from "../../protocol/errors.js";
import { type Backend, type OpenStore, storeFailure, storeOver } from "./backend.js";

export type Method = "open" | "get" | "list" | "search" | "commit" | "close";
export type Request = [id: number, method: Method, args: unknown[]];
export type Reply = [id: number, result: unknown, error?: ErrorData];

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

/** Opens a store whose backend, the `openBackend` of `module`, runs on a thread of its own, as its work blocks. */
export async function openOnThread(module: URL, path: string): Promise<OpenStore> {
  const thread = startThread();
  const pending = new Map<number, { resolve(result: never): void; reject(error: unknown): void }>();
  let lastId = 0;
  let failure: ConclaveError | undefined;

  function fail(cause: Error): void {
    failure ??= storeFailure(path, cause);
    for (const { reject } of pending.values()) reject(failure);
    pending.clear();
  }

  // The thread keeps the process alive only while a reply is due.
  function call<T>(method: Method, ...args: unknown[]): Promise<T> {
    return new Promise((resolve, reject) => {
      if (failure) throw failure;
      thread.postMessage([++lastId, method, args] satisfies Request);
      if (!pending.size) thread.ref();
      pending.set(lastId, { resolve, reject });
    });
  }

  thread.on("message", ([id, result, error]: Reply) => {
    const caller = pending.get(id);
    pending.delete(id);
    if (!pending.size) thread.unref();
    if (error) caller?.reject(ConclaveError.from(error));
    else caller?.resolve(result as never);
  });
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
  return storeOver({
    reach: "machine",
    isPipelined: true,
    get: (...args) => call("get", ...args),
    list: (...args) => call("list", ...args),
    search: (...args) => call("search", ...args),
    commit: (writes) => call("commit", writes),
    close,
  } satisfies Backend);
}
