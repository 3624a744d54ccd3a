import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, gate, project, spawnCli, start, until, writeFiles } from "../support.js";

/** A project with a `pay.mjs` that notes each payment. */
function shop(config: object, main: string) {
  const pay = `import { appendFileSync } from "node:fs";
    export const pay = (amount, ctx) => appendFileSync(ctx.dir + "/out/paid", amount + " " + ctx.idempotencyKey + "\\n");
    export default (amount, ctx) => pay(amount, ctx) ?? (process.env.HANG ? new Promise(() => {}) : amount);`;
  const files = { "conclave.yaml": JSON.stringify(config), "main.mjs": main, "pay.mjs": pay, "out/keep": "" };
  const cwd = project(files);
  const log = join(cwd, "out/paid");
  return { cwd, paid: () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : []) };
}

test.each(["inline", "process"])(
  "a plugin that pays in ctx.decide pays once over kills and pauses: %s",
  async (isolation) => {
    const main = `import { existsSync } from "node:fs";
    import { pay } from "./pay.mjs";
    export default async (_, ctx) => {
      await ctx.decide("pay", () => pay(40, ctx));
      ctx.log.warn("has paid");
      if (!existsSync(ctx.dir + "/out/go")) await new Promise(() => {});
      await ctx.sleep(20);
      return [await ctx.question({ text: "A receipt?" }), await ctx.request("mail", "1+1")];
    }`;
    const permissions = isolation === "process" ? { read: ["./out"], write: ["./out"], call: ["mail"] } : undefined;
    const plugins = { mail: { use: "calculator", approval: true } };
    const { cwd, paid } = shop({ plugins, agents: { main: { use: "./main.mjs", isolation, permissions } } }, main);
    const first = spawnCli(["run", "x", "--run-id", "r"], { cwd });
    await first.printed(/has paid/);
    first.child.kill("SIGKILL");
    await first.exited;
    writeFiles(cwd, { "out/go": "" });
    for (const args of [
      ["resume", "r"],
      ["resume", "r"],
      ["answer", "r", "yes"],
    ])
      await cli(args, { cwd });
    const { stdout } = await cli(["approve", "r", "--json"], { cwd });
    expect([JSON.parse(stdout).output, paid()]).toEqual([["yes", { result: 2 }], ["40 r:run"]]);
  },
);

test.each([false, true])(
  "a payment that a kill cuts off keeps the amount that was decided, with coordinator: %s",
  async (coordinator) => {
    const main = `export default { coordinator: ${coordinator},
    execute: async (_, ctx) => ctx.request("pay", await ctx.decide("amount", Math.random)) }`;
    const agents = { main: { use: "./main.mjs", isolation: "inline" }, pay: { use: "./pay.mjs", isolation: "inline" } };
    const { cwd, paid } = shop({ agents }, main);
    const first = spawnCli(["run", "x", "--run-id", "r"], { cwd, env: { HANG: "1" } });
    const payment = await until(() => paid()[0]);
    first.child.kill("SIGKILL");
    await first.exited;
    await cli(["resume", "r"], { cwd });
    expect(paid()).toEqual([payment, payment]);
  },
);

test.each(["before", "after"])("a try that timed out, and decides %s the next has, changes nothing", async (order) => {
  const [release, noted, amounts] = [gate(), gate(), [] as number[]];
  const letFirstDecide = () => Promise.all([release.open(), noted]);
  let tries = 0;
  const choose = async () => {
    if (++tries === 1) return release.then(() => 1);
    if (order === "before") await letFirstDecide();
    return 2;
  };
  const use = async (_: unknown, ctx: any) => {
    const amount = await ctx.decide("amount", choose);
    if (ctx.signal.aborted) return noted.open();
    amounts.push(amount);
    await letFirstDecide();
    return ctx.question({ text: "A receipt?" });
  };
  const plugins = { clerk: { use, idempotent: true } };
  const main = { mode: "pipeline", stages: [{ agent: "clerk", timeout: "500ms", retry: { delay: 1 } }] };
  const app = await start({ record: true, plugins, agents: { main } });
  await app.run("x", { runId: "r" });
  expect([(await app.runs.answer("r", "yes")).output, amounts]).toEqual(["yes", [2, 2]]);
});

test("a process that has lost its run replaces no decision of the one that took over", async () => {
  const main = `import { existsSync, writeFileSync } from "node:fs";
    export default async (_, ctx) => {
      const amount = await ctx.decide("amount", () => {
        if (!process.env.STALL) return 2;
        writeFileSync(ctx.dir + "/out/stalled", "");
        while (!existsSync(ctx.dir + "/out/go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
        return 1;
      });
      await ctx.request("pay", amount);
      return ctx.question({ text: "A receipt?" }).then(() => amount);
    }`;
  const agents = { main: { use: "./main.mjs", isolation: "inline" }, pay: { use: "./pay.mjs", isolation: "inline" } };
  const { cwd, paid } = shop({ store: "sqlite", agents }, main);
  const first = spawnCli(["run", "x", "--run-id", "r"], { cwd, env: { STALL: "1" } });
  await until(() => existsSync(join(cwd, "out/stalled")));
  const app = await start(join(cwd, "conclave.yaml"));
  // As when its heartbeats have stopped for too long, the first process is taken for dead.
  await (await app.store()).clear(["owners"]);
  await app.runs.resume("r");
  writeFiles(cwd, { "out/go": "" });
  await first.exited;
  // The first has yet to learn of its loss, so it may make the same payment under the same key.
  expect([(await app.runs.answer("r", "yes")).output, new Set(paid()).size]).toEqual([2, 1]);
});
