import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, startProject, until, writeFiles } from "../support.js";
import { startPlugins } from "../workers/support.js";

const shell = (script: string, settings = {}) => ({
  use: "command",
  config: { command: "sh", args: ["-c", script] },
  ...settings,
});

async function resultOf(plugin: object, input: unknown = null, files: Record<string, string> | string = {}) {
  const result = await (await startPlugins(files, { p: plugin })).run("p", input);
  return result.ok ? result.output : result.error;
}

test.each([[{ a: [1, "é"] }], ["two\nlines 你好"], [""], ["12345678901234567890"], ["x".repeat(2 ** 20)]])(
  "input %# comes back from cat as it went in",
  async (input) => expect(await resultOf({ use: "command", config: { command: "cat" } }, input)).toEqual(input),
);

test("no shell reads the arguments, and a program need not read its input", async () => {
  const config = { command: "echo", args: ["$HOME; `id` *", 80] };
  expect(await resultOf({ use: "command", config }, "x".repeat(2 ** 20))).toBe("$HOME; `id` * 80");
});

test("arguments and variables that look like numbers reach the program as they are written", async () => {
  const config = `{ command: sh, args: [-c, 'echo $@ $V', sh, 3.10, 007, 1e3, 80], env: { V: 0.50 } }`;
  const app = await startProject({ "conclave.yaml": `agents: { main: { use: command, config: ${config} } }` });
  expect(await app.request("main")).toBe("3.10 007 1e3 80 0.50");
});

test("other settings beside a command or a url stay numbers", async () => {
  const config = "{ url: a, args: [0.50], env: { n: 1.0 }, call: { command: b, args: { price: 1.50 } } }";
  const app = await startProject({
    "conclave.yaml": `agents: { main: { use: ./own.mjs, isolation: inline, config: ${config} } }`,
    "own.mjs": "export default (_, ctx) => ctx.config",
  });
  expect(await app.request("main")).toMatchObject({ args: [0.5], env: { n: 1 }, call: { args: { price: 1.5 } } });
});

test.each([
  [{ command: "./plain.sh" }, "not executable"],
  [{ command: "./windows.sh" }, "Windows line endings"],
  [{ command: "./windows-env.sh" }, "Windows line endings"],
  [{ command: "sh plain.sh" }, "its arguments go in args"],
  [{ command: "ls", cwd: "absent" }, "absent (cwd)"],
])("a program that cannot start says why: %j", async (config, cause) => {
  const windows = { "windows.sh": "#!/bin/sh\r\n", "windows-env.sh": "#!/usr/bin/env sh\r\n" };
  const dir = project({ "plain.sh": "#!/bin/sh\n", ...windows });
  for (const name of Object.keys(windows)) chmodSync(join(dir, name), 0o755);
  const error = await resultOf({ use: "command", config }, null, dir);
  expect(error).toMatchObject({ code: "NOT_FOUND", message: expect.stringContaining(cause) });
});

test("stderr goes to the log, and a failure ends with it", async () => {
  const { run, logs } = await startPlugins({}, { p: shell("echo no such order >&2; exit 3") });
  const message = 'the program of "p" exited with code 3\nno such order';
  expect((await run("p")).error).toMatchObject({ code: "PLUGIN_FAILED", message });
  expect(logs).toContainEqual(expect.objectContaining({ level: "info", msg: "no such order" }));
});

test("a program reads and writes only what it is granted", async () => {
  const files = { "data/a.txt": "granted" };
  expect((await resultOf(shell("cat data/a.txt"), null, files)).message).toContain("permissions: { read: [");
  expect((await resultOf(shell("echo > data/a.txt", { permissions: { read: ["data"] } }), null, files)).code).toBe(
    "PLUGIN_FAILED",
  );
  const permissions = { read: ["data", "out"], write: ["out"] };
  expect(await resultOf(shell("cp data/a.txt out && cat out/a.txt", { permissions }), null, files)).toBe("granted");
});

test("a script gets its interpreter through links, but not the folder that it lies in", async () => {
  const dir = project({ "bin/job": "", "lib/private.txt": "", "tools/.keep": "" });
  mkdirSync(join(dir, "deep"));
  symlinkSync(process.execPath, join(dir, "deep/node"));
  symlinkSync("../deep/node", join(dir, "tools/node"));
  const script = `#!${dir}/tools/node\nrequire("fs").readFile("lib/private.txt", (error) => console.log(Boolean(error)));`;
  writeFiles(dir, { "bin/job": script });
  chmodSync(join(dir, "bin/job"), 0o755);
  expect(await resultOf({ use: "command", config: { command: "./bin/job" } }, null, dir)).toBe(true);
});

test.each([
  ["TIMEOUT", shell("sleep 60", { timeout: "300ms" })],
  ["TOO_LARGE", { use: "command", config: { command: "yes", maxSize: "1MB" } }],
  ["INVALID_OUTPUT", shell("printf '\\377'")],
  ["NOT_FOUND", { use: "command", config: { command: "no-such-program" } }],
  [
    "PLUGIN_CRASHED",
    {
      use: "command",
      maxMemory: "64MB",
      config: { command: process.execPath, args: ["-e", "b = Buffer.alloc(2e8, 1); setTimeout(() => b, 3e4)"] },
    },
  ],
])("a call ends with %s", async (code, plugin) => expect((await resultOf(plugin)).code).toBe(code));

test.runIf(process.platform === "linux").each(["returns", "is cancelled"])(
  "no descendant outlives a call that %s",
  async (how) => {
    const seconds = `59.${process.pid}${how.length}`;
    const isRunning = () =>
      readdirSync("/proc").some((pid) => {
        try {
          return readFileSync(`/proc/${pid}/cmdline`, "utf8") === `sleep\0${seconds}\0`;
        } catch {
          return false;
        }
      });
    const script = `setsid sleep ${seconds} & until [ -e signals/stop ]; do sleep 0.02; done`;
    const { run, dir } = await startPlugins(
      { "signals/.keep": "" },
      { p: shell(script, { permissions: { read: ["signals"] } }) },
    );
    const cancel = new AbortController();
    const result = run("p", null, { signal: cancel.signal });
    await until(isRunning);
    if (how === "returns") writeFiles(dir, { "signals/stop": "" });
    else cancel.abort();
    expect((await result).ok).toBe(how === "returns");
    await until(() => !isRunning());
  },
);
