// A help desk behind `conclave serve`, with its default store, that can be reloaded and killed.
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const PAY = `export default async ({ order }, ctx) => {
  const body = JSON.stringify({ order, key: ctx.idempotencyKey });
  await (await fetch(ctx.config.ledger, { method: "POST", body, signal: ctx.signal })).text();
  return "paid";
};
`;

export class Deployment {
  url = "";
  reloads = 0;
  kills = 0;
  #dir = mkdtempSync(join(tmpdir(), "conclave-refunds-"));
  #cli;
  #services;
  #child;
  #log;

  constructor(cli, services) {
    this.#cli = resolve(cli);
    this.#services = services;
    writeFileSync(join(this.#dir, "pay.mjs"), PAY);
    this.#configure();
  }

  async start() {
    const port = this.url ? new URL(this.url).port : "0";
    this.#child = spawn(process.execPath, [this.#cli, "serve", "--port", port], { cwd: this.#dir });
    this.#log = createInterface(this.#child.stderr);
    let last = "";
    this.#log.on("line", (line) => {
      last = line;
    });
    this.#child.once("close", (code, signal) => {
      if (signal !== "SIGKILL") throw new Error(`the server ended by itself (${signal ?? code}): ${last}`);
    });
    this.url = /http:\S+/.exec(await once(this.#child.stdout, "data"))[0];
  }

  async reload() {
    this.reloads++;
    this.#configure();
    this.#child.kill("SIGHUP");
    for await (const [line] of on(this.#log, "line")) {
      if (line.includes("reloaded")) return;
      if (line.includes("reload was refused")) throw new Error(line);
    }
  }

  async kill() {
    this.kills++;
    this.#child.kill("SIGKILL");
    await once(this.#child, "exit");
    await this.start();
  }

  remove() {
    this.#child?.kill("SIGKILL");
    rmSync(this.#dir, { recursive: true, force: true, maxRetries: 3 });
  }

  /** Each reload has other timeouts, so that it replaces the plugins that runs are using. */
  #configure() {
    const timeout = `${120 + this.reloads}s`;
    const pay = { use: "./pay.mjs", isolation: "inline", concurrency: "parallel", timeout };
    const config = { ledger: `${this.#services}/ledger` };
    const desk = {
      plugins: {
        llm: { use: "openai-compatible", timeout, config: { baseUrl: `${this.#services}/v1`, model: "scripted" } },
        refund: { ...pay, config, approval: true },
        credit: { ...pay, config },
      },
      agents: {
        main: {
          model: "llm",
          tools: ["refund", "credit"],
          middleware: [{ use: "retry", config: { times: 1, delay: 10 } }],
        },
      },
    };
    writeFileSync(join(this.#dir, "conclave.yaml"), JSON.stringify(desk));
  }
}
