import { spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { project, until } from "../support.js";
import { actions, isAlive, startPlugins } from "./support.js";

const PLUGIN = actions(`pid: () => process.pid, loop(ctx) { ctx.notify("looping"); for (;;); }`);

/** A program that uses the library and never closes its app. It prints its child's pid. */
function host(body: string, env = {}) {
  const dir = project({
    "p.js": PLUGIN,
    "host.mjs": `import { createConclave } from "${pathToFileURL(resolve("dist/index.js"))}";
      const p = { use: "./p.js", concurrency: "serial", permissions: { network: true, call: ["looping"] } };
      const placed = (isolation) => ({ use: "./p.js", isolation, concurrency: "serial" });
      const plugins = { p, thread: placed("thread"), wasm: placed("wasm"), looping: { use: () => console.log(String(pid)) } };
      const app = await createConclave({ plugins }, { dir: ".", logLevel: "silent" });
      const pid = await app.request("p", "pid");
      ${body}`,
  });
  const child = spawn(process.execPath, [join(dir, "host.mjs")], { cwd: dir, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, exited: once(child, "exit"), pid: once(child.stdout, "data").then(([line]) => Number(line)) };
}

test.each([
  ["SIGINT", {}],
  ["SIGTERM", {}],
  ["SIGKILL", {}],
  ["SIGKILL", { CONCLAVE_SANDBOX: "none" }],
] as const)("a child stuck in a loop does not outlive a host that gets %s %j", async (signal, env) => {
  const { child, pid } = host('await app.request("p", "loop");', env);
  const stuck = await pid;
  expect(isAlive(stuck)).toBe(true);
  child.kill(signal);
  await until(() => !isAlive(stuck));
});

test("idle workers do not keep Node alive, and go with it", async () => {
  const { exited, pid } = host(
    'await app.run("pid", { agent: "thread" }); await app.run("pid", { agent: "wasm" }); console.log(String(pid));',
  );
  const idle = await pid;
  expect(await exited).toEqual([0, null]);
  await until(() => !isAlive(idle));
});

test("close waits until a stuck child has gone", async () => {
  let looping = false;
  const { run, app } = await startPlugins(
    { "p.js": PLUGIN },
    { p: { use: "./p.js", grace: 100, permissions: { call: ["*"] } }, looping: { use: () => (looping = true) } },
  );
  const pid = (await run("p", "pid")).output;
  const stuck = run("p", "loop");
  await until(() => looping);
  await app.close();
  expect(isAlive(pid)).toBe(false);
  expect((await stuck).ok).toBe(false);
});
