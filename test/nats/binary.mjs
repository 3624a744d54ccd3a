// nats-server as a local process. Plain JavaScript, since scripts use it too.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../.cache", import.meta.url));

/** CONCLAVE_TEST_NATS, else the one on PATH, else Debian's, which is unpacked into .cache without installing anything. */
export function natsBinary() {
  if (process.env.CONCLAVE_TEST_NATS) return process.env.CONCLAVE_TEST_NATS;
  if (spawnSync("nats-server", ["--version"]).status === 0) return "nats-server";
  const binary = join(CACHE, "nats-server");
  if (existsSync(binary)) return binary;
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(join(CACHE, "apt-"));
  try {
    for (const folder of ["lists/partial", "archives/partial"]) mkdirSync(join(cwd, folder), { recursive: true });
    const run = (command, ...args) => execFileSync(command, args, { cwd, stdio: "pipe" });
    const own = ["-o", `Dir::State::Lists=${cwd}/lists`, "-o", `Dir::Cache=${cwd}`];
    run("apt-get", ...own, "update");
    run("apt-get", ...own, "download", "nats-server");
    const archive = readdirSync(cwd).find((name) => name.endsWith(".deb"));
    run("dpkg", "-x", archive, ".");
    renameSync(join(cwd, "usr/sbin/nats-server"), binary);
    return binary;
  } catch (cause) {
    throw new Error("this needs Docker or nats-server on PATH; fetching it with apt-get failed", { cause });
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** A server that is not yet started. It can be killed and started again. */
export function natsProcess(args, env = {}) {
  let child;
  let exited;
  const killNow = () => child.kill("SIGKILL");
  return {
    async start() {
      child = spawn(natsBinary(), args, { stdio: ["ignore", "ignore", "pipe"], env: { ...process.env, ...env } });
      process.once("exit", killNow);
      exited = once(child, "exit").finally(() => process.off("exit", killNow));
      let log = "";
      await new Promise((resolve, reject) => {
        child.stderr.on("data", (text) => {
          log = `${log.slice(-4000)}${text}`;
          if (log.includes("Server is ready")) resolve();
        });
        exited.then(() => reject(new Error(`nats-server did not start:\n${log}`)), reject);
      });
    },
    signal: (name) => void child.kill(name),
    async kill() {
      killNow();
      await exited;
    },
  };
}
