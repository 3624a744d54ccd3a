import { execFileSync } from "node:child_process";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../test/ports.mjs";
import { startProgram } from "./children.mjs";

/** PostgreSQL refuses to run as root, so root runs it as nobody. */
const USER = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

/** Starts a server with its default settings, so each commit waits for the disk. `initdb` and `postgres` must be on PATH. */
export async function startPostgres(...settings) {
  const [dir, port] = [mkdtempSync(join(tmpdir(), "conclave-postgres-")), await freePort()];
  if (USER.uid) chownSync(dir, USER.uid, USER.gid);
  const options = { ...USER, cwd: dir };
  execFileSync("initdb", ["-D", dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], options);
  const args = ["-D", dir, "-p", String(port), "-h", "127.0.0.1", "-k", "", "-c", "lc_messages=C", ...settings];
  const server = await startProgram("postgres", args, /ready to accept connections/, options);
  async function stop() {
    await server.stop();
    rmSync(dir, { recursive: true });
  }
  return { postgresUrl: `postgres://postgres@127.0.0.1:${port}/postgres`, pid: server.pid, stop };
}
