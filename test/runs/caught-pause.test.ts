import { describe, expect, test } from "vitest";
import { gate, project, start } from "../support.js";
import { bank, pipeline } from "./bank.js";

describe.each(["inline", "process"])("a plugin that takes a pause for a failure, placed %s,", (isolation) => {
  async function desk(attempt: string, otherwise: string) {
    const { paid, plugins } = bank(0);
    const dir = project({
      "main.mjs": `export default async (input, ctx) => {
        try { return await ${attempt}; } catch { return ctx.request("${otherwise}", { by: "voucher" }); }
      }`,
    });
    const main = { use: `${dir}/main.mjs`, isolation, permissions: { call: ["*"] } };
    const app = await start({
      plugins: { card: { use: plugins.refund, approval: true }, voucher: plugins.refund },
      agents: { main, flow: pipeline("voucher") },
    });
    expect([await app.run("go", { runId: "r" }), paid]).toMatchObject([{ error: { code: "PAUSED" } }, []]);
    return { app, paid };
  }
  const byCard = 'ctx.request("card", { by: "card" })';

  test.each(["voucher", "flow"])("does not pay through %s while the approval waits", async (otherwise) => {
    const { app, paid } = await desk(byCard, otherwise);
    expect([await app.runs.approve("r"), paid]).toMatchObject([{ ok: true }, [{ by: "card" }]]);
  });

  test("does not pay after it has got the pause as a reply", async () => {
    const { app, paid } = await desk(`ctx.ask("card", { by: "card" }).then(({ output }) => output.trim())`, "voucher");
    expect([await app.runs.approve("r"), paid]).toMatchObject([{ ok: true }, [{ by: "card" }]]);
  });

  test("takes its other path once the approval is rejected", async () => {
    const { app, paid } = await desk(byCard, "voucher");
    expect([await app.runs.approve("r", { reject: true }), paid]).toMatchObject([{ ok: true }, [{ by: "voucher" }]]);
  });

  test("does not pay while its question waits", async () => {
    const { app, paid } = await desk('ctx.question({ text: "Keep it?", timeout: "1d" })', "voucher");
    expect([await app.runs.answer("r", "yes"), paid]).toMatchObject([{ output: "yes" }, []]);
  });
});

test("a plugin's branch that was under way goes on while another waits", async () => {
  const { paid, plugins } = bank(0);
  const hasPaused = gate();
  const main = (_: any, ctx: any) =>
    Promise.allSettled([
      ctx.request("refund", { amount: 500 }, { approval: true }).finally(hasPaused.open),
      ctx.request("lookup", null).then(() => ctx.request("refund", { amount: 5 })),
    ]);
  const app = await start({ record: true, plugins: { ...plugins, lookup: () => hasPaused }, agents: { main } });
  expect([await app.run("go"), paid]).toMatchObject([{ error: { code: "PAUSED" } }, [{ amount: 5 }]]);
});

test.each(["thread", "process", "wasm"])("a request sent with a question is not held, placed %s", async (isolation) => {
  const { paid, plugins } = bank(0);
  const dir = project({
    "main.mjs": `export default (input, ctx) => {
      const answer = ctx.question({ text: "Keep it?" });
      // The host has paused the call by the time that the next request reaches it.
      for (const end = Date.now() + 50; Date.now() < end; );
      return Promise.allSettled([answer, ctx.request("refund", { amount: 5 })]);
    }`,
  });
  const main = { use: `${dir}/main.mjs`, isolation, permissions: { call: ["refund"] } };
  const app = await start({ record: true, plugins, agents: { main } });
  expect([await app.run("go"), paid]).toMatchObject([{ error: { code: "PAUSED" } }, [{ amount: 5 }]]);
});

test("a plugin that goes on after a pause still asks for each approval", async () => {
  const { paid, plugins } = bank(0);
  const main = async (amounts: any, ctx: any) => {
    for (const amount of amounts) await ctx.ask("refund", { amount }, { approval: amount > 100 });
  };
  const app = await start({ record: true, plugins, agents: { main } });
  expect((await app.run([500, 5, 600], { runId: "r" })).details.approvals).toHaveLength(2);
  await app.runs.approve("r", { all: true });
  expect(paid).toMatchObject([{ amount: 500 }, { amount: 5 }, { amount: 600 }]);
});
