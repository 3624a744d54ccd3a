// Writes to a database while another thread makes one checkpoint after another, and prints whether it is still whole.
import { once } from "node:events";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import Database from "libsql";
import { openBackend } from "#plugins/stores/sqlite-backend.js";

const { file, stop } = workerData ?? { file: process.argv[2], stop: new Int32Array(new SharedArrayBuffer(4)) };
const backend = await openBackend(file);
if (isMainThread) {
  const exited = once(new Worker(new URL(import.meta.url), { workerData: { file, stop } }), "exit");
  for (let n = 0; n < 8000; n++) {
    if (n % 2 === 0) Atomics.wait(stop, 0, 0, 0.3);
    const json = JSON.stringify("x".repeat(n % 2 ? (n * 37) % 4000 : 3000));
    await backend.commit([{ op: "put", space: ["a"], key: String(n), json }]);
  }
  Atomics.store(stop, 0, 1);
  await exited;
  await backend.close();
  console.log(new Database(file).prepare("PRAGMA integrity_check").raw().get()[0]);
} else while (!Atomics.load(stop, 0)) await backend.checkpoint();
