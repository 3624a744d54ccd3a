import { ConclaveError } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { start } from "../support.js";
import { bank, outage, pipeline } from "./bank.js";

const [asked, edited] = [{ amount: 500 }, { amount: 40 }];

describe("after staff have cut an amount", () => {
  test("a fallback that asks for the first amount gets the edited call's answer", async () => {
    const { paid, plugins } = bank(0);
    const desk = async (_: any, ctx: any) => {
      await ctx.request("refund", asked, { approval: true });
      throw outage();
    };
    const spare = async (_: any, ctx: any) => {
      await ctx.question({ text: "Go on?" });
      return (await ctx.ask("refund", asked)).details.approvedInput ?? "not edited";
    };
    const main = pipeline({ agent: "desk", onError: { fallback: "spare" } });
    const app = await start({ record: true, plugins, agents: { main, desk, spare } });
    await app.run("refund me", { runId: "r" });
    await app.runs.approve("r", { input: edited });
    expect([await app.runs.answer("r", "yes"), paid]).toMatchObject([{ output: edited }, [edited]]);
  });

  async function failing(otherBank: object = {}) {
    const { paid, plugins } = bank(0);
    const down = { use: () => Promise.reject(outage()), approval: true };
    const main = pipeline({ agent: "down", each: true, onError: { fallback: "refund" } });
    const app = await start({ plugins: { down, refund: { use: plugins.refund, ...otherBank } }, agents: { main } });
    const paused = await app.run([asked, asked], { runId: "r" });
    const waits = paused.details.approvals as { id: string; label: string }[];
    const [first, second] = waits.toSorted((a, b) => a.label.localeCompare(b.label)).map(({ id }) => id);
    return { app, paid, first: first as string, second: second as string };
  }

  test("the fallback of that call gets the edited input, and other items keep theirs", async () => {
    const { app, paid, first, second } = await failing();
    await app.runs.approve(first, { input: edited });
    expect([await app.runs.approve(second), paid]).toMatchObject([{ ok: true }, [edited, asked]]);
    expect(await app.runs.replay("r")).toMatchObject({ ok: true });
  });

  test("the fallback's own approval is judged on the edited input", async () => {
    const { app, paid, first } = await failing({ approval: { when: { amount: { gt: 1000 } } } });
    const { details } = await app.runs.approve(first, { input: { amount: 2000 } });
    expect(details.approvals).toContainEqual(expect.objectContaining({ plugin: "refund", input: { amount: 2000 } }));
    expect(paid).toEqual([]);
  });

  test("a caller that tries again with the edited input keeps the idempotency key", async () => {
    const keys: string[] = [];
    const refund = (_: any, ctx: any) => (keys.push(ctx.idempotencyKey) > 1 ? "paid" : Promise.reject(outage()));
    const main = async (_: any, ctx: any) => {
      const { error, details } = await ctx.ask("refund", asked, { approval: true });
      if (error.code === "PAUSED") throw ConclaveError.from(error);
      return ctx.request("refund", details.approvedInput);
    };
    const app = await start({ record: true, plugins: { refund }, agents: { main } });
    await app.run("refund me", { runId: "r" });
    expect([await app.runs.approve("r", { input: edited }), keys]).toMatchObject([
      { output: "paid" },
      [keys[0], keys[0]],
    ]);
  });

  test("a model hears of the edit even if the call then fails", async () => {
    const { requests, plugins } = bank(0);
    const refund = { use: () => Promise.reject(new Error("no reply")), approval: true };
    const app = await start({
      plugins: { ...plugins, refund },
      agents: { main: { model: "model", tools: ["refund"] } },
    });
    await app.run("refund me", { runId: "r" });
    await app.runs.approve("r", { input: { amount: 15 } });
    expect(requests.at(-1).messages.at(-1)).toMatchObject({
      isError: true,
      content: expect.stringContaining('{"amount":15}'),
    });
  });
});
