// Writes to a database while another process keeps emptying its log, and prints whether every write is still there.
import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import Database from "libsql";
import { openBackend } from "#plugins/stores/sqlite-backend.js";
import { WriteAheadLog } from "#plugins/stores/sqlite-log.js";

const ROUNDS = 10000;
const file = process.argv[2];
// A later erasure that worked would hide the damage, so erasures begin only while this file exists.
const flag = `${file}.locked`;
const backend = await openBackend(file);
const db = new Database(file);
if (process.send) {
  const log = new WriteAheadLog(db, file);
  process.send("ready");
  for (const parent = process.ppid; process.ppid === parent; ) if (existsSync(flag)) log.empty();
} else {
  const eraser = fork(import.meta.filename, [file]);
  await once(eraser, "message");
  const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.05);
  db.exec("PRAGMA busy_timeout = 10000; PRAGMA synchronous = NORMAL");
  try {
    for (let n = 0; n < ROUNDS; n++) {
      await backend.commit([{ op: "put", space: ["a"], key: String(n), json: JSON.stringify("x".repeat(6000)) }]);
      await backend.checkpoint();
      // This writer is interrupted while it has the lock, and then starts the log again.
      db.exec("BEGIN IMMEDIATE");
      writeFileSync(flag, "");
      pause();
      rmSync(flag);
      db.exec(`INSERT INTO records (path, key, value) VALUES ('b', ${n}, 0); COMMIT`);
      pause();
    }
  } finally {
    eraser.kill();
  }
  const first = (sql) => db.prepare(sql).raw().get()[0];
  console.log(first("PRAGMA integrity_check"), `${2 * ROUNDS - first("SELECT count(*) FROM records")} lost`);
}
