// A project on one of the lasting stores, and `conclave serve` processes for it that can be killed.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { natsProcess } from "../../test/nats/binary.mjs";
import { freePort } from "../../test/ports.mjs";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Writes the project into a folder that is removed on exit. PostgreSQL is the server in CONCLAVE_TEST_POSTGRES. */
export async function makeProject(store, config, files) {
  const dir = mkdtempSync(join(tmpdir(), "conclave-waits-"));
  const settings = await storeSettings(store, dir);
  const all = { ...files, "conclave.yaml": JSON.stringify({ ...settings, ...config }) };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(dir, name), text);
  process.on("exit", () => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

async function storeSettings(store, dir) {
  if (store === "postgres") {
    const config = { url: process.env.CONCLAVE_TEST_POSTGRES, schema: `waits_${randomBytes(4).toString("hex")}` };
    return { store: { use: "postgres", config } };
  }
  if (store !== "nats") return { store };
  const port = await freePort();
  await natsProcess(["--addr", "127.0.0.1", "--port", String(port), "--jetstream", "--store_dir", dir]).start();
  return { nats: `nats://127.0.0.1:${port}` };
}

export class Server {
  url;
  kills = 0;
  #dir;
  #child;

  constructor(dir) {
    this.#dir = dir;
    process.prependListener("exit", () => this.#child?.kill("SIGKILL"));
  }

  get pid() {
    return this.#child.pid;
  }

  async start() {
    this.#child = spawn(process.execPath, [CLI, "serve", "--port", "0"], { cwd: this.#dir });
    let log = "";
    this.#child.stderr.on("data", (text) => {
      log = `${log}${text}`.slice(-2000);
    });
    this.#child.once("close", (code, signal) => {
      if (signal !== "SIGKILL") throw new Error(`a server ended by itself (${signal ?? code}): ${log}`);
    });
    this.url = /http:\S+/.exec(await once(this.#child.stdout, "data"))[0];
    return this;
  }

  async kill() {
    this.kills++;
    this.url = undefined;
    this.#child.kill("SIGKILL");
    await once(this.#child, "exit");
  }

  /** The status is 0 if the server is down, or died before it answered. */
  async call(path, body) {
    const init = body && {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    try {
      const response = this.url && (await fetch(this.url + path, init));
      return response ? { status: response.status, body: await response.json() } : { status: 0 };
    } catch {
      return { status: 0 };
    }
  }
}
