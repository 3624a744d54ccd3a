import { expect, test } from "vitest";
import { forward, start } from "../support.js";

const spender = (tokens: number, ctx: any) =>
  ctx.addUsage({ inputTokens: tokens, outputTokens: 1, cost: 0.5, steps: 1 });
const twice = async (n: number, ctx: any) => [await ctx.request("model", n), await ctx.request("model", n)];

test("usage is summed over all descendants", async () => {
  const app = await start({ agents: { main: forward("twice"), twice, model: spender } });
  expect((await app.run(10)).usage).toEqual({ inputTokens: 20, outputTokens: 2, cost: 1 });
});

test.each([{ steps: 1 }, { tokens: 15 }, { cost: 0.75 }])("a budget of %o stops the run", async (budget) => {
  const agents = { main: forward("twice"), twice, model: spender };
  const exceeded = { error: { code: "BUDGET_EXCEEDED" } };
  expect(await (await start({ budget, agents })).run(10)).toMatchObject(exceeded);
  expect(await (await start({ agents })).run(10, { budget })).toMatchObject(exceeded);
  expect(await (await start({ agents: { ...agents, twice: { use: twice, budget } } })).run(10)).toMatchObject(exceeded);
});

test("ids and the chain of calls reach a descendant", async () => {
  const leaf = async (_: unknown, ctx: any) => [
    ctx.runId,
    ctx.user,
    ctx.conversation,
    ctx.caller,
    (await ctx.inspect()).chain,
  ];
  const app = await start({ agents: { main: forward("leaf"), leaf } });
  const hop = (plugin: string) => ({ plugin, startedAt: expect.any(Number), elapsed: expect.any(Number) });
  expect(await app.request("main", 1, { runId: "r", user: "u", conversation: "c" })).toEqual([
    "r",
    "u",
    "c",
    "main",
    [hop("main"), hop("leaf")],
  ]);
});

test("a plugin writes only its own scratch state, reads everyone's, and the next run starts empty", async () => {
  const main = async (_: unknown, ctx: any) => {
    const before = await ctx.state.shared();
    await ctx.state.set("key", "main's");
    await ctx.request("other");
    (await ctx.state.shared()).other.key = "forged";
    return [before, await ctx.state.get("key"), await ctx.state.shared()];
  };
  const app = await start({ agents: { main, other: (_: unknown, ctx: any) => ctx.state.set("key", "other's") } });
  const expected = [{}, "main's", { main: { key: "main's" }, other: { key: "other's" } }];
  expect([await app.request("main"), await app.request("main")]).toEqual([expected, expected]);
});

test("a plugin's scratch state is limited as a whole, and overwriting costs nothing", async () => {
  const main = async (isNew: boolean, ctx: any) => {
    for (let i = 0; i < 50; i++) await ctx.state.set(isNew ? `key${i}` : "key", "x".repeat(100));
  };
  const app = await start({ limits: { payload: "1KB" }, agents: { main } });
  expect([await app.run(false), await app.run(true)]).toMatchObject([{ ok: true }, { error: { code: "TOO_LARGE" } }]);
});

test("a call grant is enforced, and its denial names the YAML that lifts it", async () => {
  const main = { use: (to: string, ctx: any) => ctx.request(to), permissions: { call: ["math.*"] } };
  const app = await start({ agents: { main, "math.add": () => "added", secret: () => "leak" } });
  expect(await app.request("main", "math.add")).toBe("added");
  await expect(app.request("main", "secret")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  expect(app.logs).toContainEqual(
    expect.objectContaining({ plugin: "main", resource: "secret", grant: 'permissions: { call: ["secret"] }' }),
  );
});
