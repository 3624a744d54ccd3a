import { describe, expect, onTestFinished, test } from "vitest";
import { startNats } from "../nats/server.js";
import { startWorker } from "../nats/support.js";
import { client } from "../server/support.js";
import { gate, never, project, spawnCli, start, until } from "../support.js";

describe("an event that was announced outlasts a kill in the middle of its call", () => {
  const files = {
    "shop.mjs": `export default async (item, ctx) => {
      await ctx.announce("order.placed", { item });
      ctx.log.warn("has announced");
      await new Promise(() => {});
    }`,
    "pager.mjs": `export default { on: { "order.placed": ({ item }, ctx) =>
      console.error(["paged", ctx.name, item, ctx.caller, ctx.runId, ctx.user].join(" ") + ".") } }`,
  };
  const pager = { use: "./pager.mjs", isolation: "inline" };
  const shop = (main: object, more = {}) => {
    const config = { ...more, plugins: { other: pager, pager }, agents: { main: { use: "./shop.mjs", ...main } } };
    return project({ ...files, "conclave.yaml": JSON.stringify(config) });
  };
  const serve = (cwd: string) => spawnCli(["serve", "--port", "0"], { cwd });
  const order = async (server: ReturnType<typeof serve>) => {
    const [url] = await server.printed(/http:\S+/);
    client(url)
      .send("/v1/runs", { input: "lamp", runId: "r", user: "ada" })
      .catch(() => {});
  };

  test.each(["inline", "thread", "process", "wasm"])("in the placement %s", async (isolation) => {
    const isConfined = isolation === "process" || isolation === "wasm";
    const cwd = shop({ isolation, permissions: isConfined ? { call: ["pager"] } : undefined });
    const first = serve(cwd);
    await order(first);
    await first.printed(/has announced/);
    first.child.kill("SIGKILL");
    expect((await first.exited).stderr).not.toContain("paged");
    const second = serve(cwd);
    await second.printed(/paged pager lamp main r ada\./);
    second.child.kill("SIGTERM");
    expect((await second.exited).stderr.includes("paged other")).toBe(!isConfined);
  });

  test("on a worker", async () => {
    const nats = await startNats();
    onTestFinished(nats.stop);
    const cwd = shop({ isolation: "inline", group: "shops" }, { nats: nats.fresh() });
    const [worker, server] = [await startWorker(["--group", "shops"], { cwd }), serve(cwd)];
    await order(server);
    await worker.printed(/has announced/);
    worker.child.kill("SIGKILL");
    expect(await server.printed(/paged pager lamp main r ada\./)).toBeTruthy();
  });
});

test.each([false, true])(
  "an event is delivered once its call has ended, even by failing, with record: %s",
  async (record) => {
    const [log, heard] = [[] as string[], gate()];
    const main = async (_: unknown, ctx: any) => {
      await ctx.announce("order.placed");
      await new Promise((resolve) => setTimeout(resolve, 20));
      log.push("placed");
      throw new Error("no receipt");
    };
    const pager = { use: { on: { "order.placed": () => log.push("heard") && heard.open() } } };
    const app = await start({ record, plugins: { pager }, agents: { main } });
    await app.run(null);
    await heard;
    await app.close();
    expect(log).toEqual(["placed", "heard"]);
  },
);

test("a subscriber that fails is told again, from a masked copy that is deleted with its run", async () => {
  const heard: unknown[] = [];
  const pager = { use: { on: { paid: (card: unknown) => heard.push(card) < 2 && Promise.reject(new Error("down")) } } };
  const main = (_: unknown, ctx: any) => ctx.announce("paid", "4111 1111 1111 1111");
  const app = await start({ record: true, middleware: ["redact"], plugins: { pager }, agents: { main } });
  app.runs.startWaking();
  await app.run(null, { runId: "r" });
  expect(await until(() => heard[1])).not.toContain("4111");
  const stored = async () => (await (await app.store()).list(["run", "r", "events"])).length;
  expect([await stored(), await app.runs.delete("r").then(stored)]).toEqual([1, 0]);
});

test.each([false, true])(
  "an event is handled though its run runs out of time or is stopped, with record: %s",
  async (record) => {
    const [heard, entered, release] = [[] as unknown[], gate(), gate()];
    const hear = async (end: string, ctx: any) => {
      if (end === "cancelled later") await Promise.all([entered.open(), release]);
      heard.push([end, ctx.signal.aborted]);
    };
    const shop = (end: string, ctx: any) => ctx.announce("order.placed", end).then(() => end === "timeout" && never());
    const main = (end: string, ctx: any) => ctx.request("shop", end).then(never);
    const app = await start({
      record,
      plugins: { pager: { use: { on: { "order.placed": hear } } }, shop },
      agents: { main },
    });
    const stop = new AbortController();
    const cancelled = app.run("cancelled later", { signal: stop.signal });
    await entered;
    stop.abort();
    release.open(await cancelled.then(() => {}));
    await app.run("timeout", { timeout: 500 });
    await app.close();
    expect(heard).toEqual([
      ["cancelled later", false],
      ["timeout", false],
    ]);
  },
);
