// The ways in which the rows reach Conclave.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createConclave } from "../../dist/index.js";
import { local, startProgram } from "../children.mjs";

const CLI = local("../dist/cli/main.js");
export const ECHO = local("children/echo.mjs");
const PEAK = local("children/peak.mjs");

export const inline = { use: ECHO, isolation: "inline" };

export function save(dir, name, content) {
  writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content));
  return join(dir, name);
}

/** Each face starts a config, and gives a function that runs an input. */
export const FACES = {
  async library(config, dir, use) {
    const app = await createConclave(config, { dir });
    try {
      return await use((input, options) => app.request("main", input, options), app);
    } finally {
      await app.close();
    }
  },
  "command line"(config, dir, use) {
    save(dir, "conclave.yaml", config);
    return use(
      (input) =>
        JSON.parse(cli(dir, "run", "--input", save(dir, "input.json", JSON.stringify(input)), "--json").stdout).output,
    );
  },
  async HTTP(config, dir, use) {
    const { match, stop } = await startProgram(
      process.execPath,
      [CLI, "serve", "--port", "0", "-c", save(dir, "conclave.yaml", config)],
      /http:\/\/[\d.:]+/,
    );
    const post = (input) =>
      fetch(`${match[0]}/v1/runs`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ input }),
      });
    try {
      return await use(async (input) => (await (await post(input)).json()).output, match[0]);
    } finally {
      await stop();
    }
  },
};

export function cli(cwd, ...args) {
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--import", PEAK, CLI, ...args], {
    cwd,
    encoding: "utf8",
    maxBuffer: 2 ** 30,
  });
  assert.equal(status, 0, stderr);
  return { stdout, megabytes: Number(stderr.match(/peak (\d+)/)[1]) / 1024 };
}
