import { describe, expect, test } from "vitest";
import { until } from "../support.js";
import { actions, startPlugins } from "./support.js";

describe.each(["inline", "thread", "process", "wasm"])("a plugin placed %s", (isolation) => {
  const placed = (more = {}) => ({ use: "./p.js", isolation, permissions: { call: ["*"] }, ...more });

  test("has a failed call made again on resume if it passed that failure on, and not if it went on from it", async () => {
    const code = actions(
      `same: (ctx) => pay(ctx, (error) => error),
       wrapped: (ctx) => pay(ctx, (cause) => new Error("could not pay", { cause })),
       several: (ctx) => pay(ctx, (error) => new AggregateError([new Error("another"), error], "all failed")),
       lookalike: (ctx) => pay(ctx, (error) => new Error(error.message)),
       asked: (ctx) => ask(ctx, (error) => error),
       askedAndWrapped: (ctx) => ask(ctx, (cause) => new Error("could not pay", { cause }))`,
      `const tidyUp = async (ctx, error) => { await ctx.request("mail", "sorry"); throw error; };
       const pay = (ctx, toThrow) => ctx.request("card").catch((error) => tidyUp(ctx, toThrow(error)));
       const ask = (ctx, toThrow) => ctx.ask("card").then(({ ok, output, error }) => ok ? output : tidyUp(ctx, toThrow(error)));`,
    );
    let isDown = true;
    const card = { use: () => (isDown ? Promise.reject(new Error("no connection")) : "paid") };
    const plugins = { p: placed(), card, mail: { use: () => "sent" } };
    const { run, app } = await startPlugins({ "p.js": code }, plugins, { record: true });
    const passedOn = ["same", "wrapped", "several", "asked", "askedAndWrapped"];
    for (const runId of [...passedOn, "lookalike"]) expect((await run("p", runId, { runId })).ok).toBe(false);
    isDown = false;
    for (const runId of passedOn) expect(await app.runs.resume(runId)).toMatchObject({ runId, output: "paid" });
    expect(await app.runs.resume("lookalike")).toMatchObject({ error: { message: "no connection" } });
  });

  test("does not multiply tries by wrapping a failure that retry gave up on", async () => {
    const code = `export default (_, ctx) => ctx.request("leaf").catch((cause) => { throw new Error("no luck", { cause }); });`;
    let calls = 0;
    // The words in the message mean nothing to retry.
    const leaf = { use: () => Promise.reject(new Error(`call ${++calls} (tried 9 times)`)) };
    const middleware = [{ use: "retry", config: { delay: 1, on: ["PLUGIN_FAILED"] } }];
    const { run } = await startPlugins({ "p.js": code }, { p: placed(), leaf }, { middleware });
    expect((await run("p")).error).toEqual({ code: "PLUGIN_FAILED", message: "no luck", tries: 3 });
    expect(calls).toBe(3);
  });

  test("has the usage counted that it reports after an abort", async () => {
    const code = actions(`async late(ctx) {
      ctx.log.info("started"); await aborted(ctx); await sleep(10);
      ctx.addUsage({ inputTokens: 7 }); ctx.log.info("stopped"); }`);
    const logged = (message: string): Promise<unknown> => until(() => logs.some(({ msg }) => msg === message));
    const use = async (_: unknown, ctx: any) => {
      const controller = new AbortController();
      ctx.ask("p", "late", { signal: controller.signal });
      await logged("started");
      controller.abort();
      await logged("stopped");
    };
    const { run, logs } = await startPlugins({ "p.js": code }, { p: placed({ grace: "30s" }), outer: { use } });
    expect(await run("outer")).toMatchObject({ ok: true, usage: { inputTokens: 7 } });
  });

  test("can throw an error with odd fields", async () => {
    const code = `import { ConclaveError } from "conclave-agents/plugin";
      export default () => { throw new ConclaveError("MINE", "odd", { retryable: "yes", retryAfter: NaN }); };`;
    const { run } = await startPlugins({ "p.js": code }, { p: placed() });
    expect((await run("p")).error).toEqual({ code: "PLUGIN_FAILED", message: "odd" });
  });
});
