// The thread of a store on the local disk. It answers the requests of thread.ts.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { ConclaveError } from "../../protocol/errors.js";
import type { Method, Reply, Request, ThreadBackend } from "./thread.js";
import { unflatten } from "./thread-writes.js";

const port = parentPort as MessagePort;
const halted: Int32Array = workerData;
let backend: ThreadBackend | undefined;
let lastCommit: Promise<void> = Promise.resolve();
const underWay = new Set<Promise<void>>();
const unsent: Reply[] = [];

function flush(): void {
  if (unsent.length) port.postMessage(unsent.splice(0));
}

/** The replies of one tick travel together. */
function send(reply: Reply): void {
  if (unsent.push(reply) === 1) process.nextTick(flush);
}

async function perform(method: Method, args: unknown[]): Promise<unknown> {
  if (method === "commit") return backend?.commit(unflatten(args[0] as unknown[]));
  if (method !== "open") return backend && Reflect.apply(backend[method], backend, args);
  const [module, path] = args as [string, string];
  backend = await (await import(module)).openBackend(path);
  return undefined;
}

async function answer([id, method, args]: Request): Promise<void> {
  try {
    send([id, await perform(method, args)]);
  } catch (error) {
    send([id, undefined, ConclaveError.from(error, "UNAVAILABLE").toJSON()]);
  }
}

function reportHalted(): void {
  Atomics.store(halted, 0, 1);
  Atomics.notify(halted, 0);
}

async function handle(request: Request): Promise<void> {
  const [, method] = request;
  if (method === "commit") {
    // Commits keep their order while one waits for another process's lock. Reads go on meanwhile.
    lastCommit = lastCommit.then(() => answer(request));
  } else if (method === "close") {
    await Promise.all(underWay);
    await answer(request);
    flush();
    port.close();
  } else {
    const answering = answer(request);
    underWay.add(answering);
    await answering;
    underWay.delete(answering);
  }
}

process.on("exit", reportHalted);
port.on("message", (message: Request[] | "halt") => {
  if (message !== "halt") return message.forEach(handle);
  reportHalted();
  // Sleeps until the process ends, so that no timer calls the backend again.
  Atomics.wait(halted, 0, 1);
});
