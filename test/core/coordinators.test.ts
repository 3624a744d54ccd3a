import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { gate, project, ROOT, start } from "../support.js";

/** The mode that the architecture page gives. */
const RACE = /```ts title="race.ts"\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/architecture.md"), "utf8"))![1]!;
const echo = ({ messages }: any) => ({ text: messages.map(({ content }: any) => content).join("|") });

describe.each(["inline", "process"])("a mode of the user's own, %s", (isolation) => {
  const racing = (runners: string[], plugins: object, agents = {}) => {
    const main = { mode: "./race.ts", runners, isolation, permissions: { call: runners } };
    return start({ record: true, plugins, agents: { main, ...agents } }, { dir: project({ "race.ts": RACE }) });
  };

  test("resumes after a pause", async () => {
    const app = await racing(["pay"], { pay: { use: () => "paid", approval: true } });
    expect(await app.run(1, { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
    expect(await app.runs.approve("r")).toMatchObject({ output: "paid" });
  });

  test("is run again by a replay, on the recorded replies", async () => {
    let calls = 0;
    const app = await racing(["dice"], { dice: () => ++calls });
    await app.run(1, { runId: "r" });
    expect([await app.runs.replay("r"), calls, app.plugin("main")!.stats.calls]).toMatchObject([{ output: 1 }, 1, 2]);
  });

  test("keeps its agents' memory from run to run", async () => {
    const app = await racing(["desk"], { echo }, { desk: { model: "echo" } });
    await app.run("one", { conversation: "c" });
    expect(await app.run("two", { conversation: "c" })).toMatchObject({ output: "one|one|two" });
  });

  test("stops its losers, and counts what they used", async () => {
    const begun = gate();
    const slow = async (_: unknown, ctx: any) => {
      ctx.addUsage({ inputTokens: 1 });
      begun.open();
      await sleep(60_000, null, { signal: ctx.signal }).finally(() => ctx.addUsage({ outputTokens: 2 }));
    };
    const app = await racing(["slow", "fast"], { slow, fast: () => begun.then(() => "won") });
    expect(await app.run(1)).toMatchObject({ output: "won", usage: { inputTokens: 1, outputTokens: 2 } });
    expect(app.plugin("slow")!.stats.running).toBe(0);
  });
});

test("an agent that a coordinator calls twice in one run does not see its own earlier turn", async () => {
  const execute = async (_: unknown, ctx: any) => [await ctx.request("desk", "a"), await ctx.request("desk", "b")];
  const app = await start({
    plugins: { echo },
    agents: { main: { coordinator: true, execute }, desk: { model: "echo" } },
  });
  expect(await app.run(null, { conversation: "c" })).toMatchObject({ output: ["a", "b"] });
});

test("a model agent with a call grant answers under a router, in a conversation", async () => {
  const main = { mode: "router", routes: { desk: { match: "." }, other: {} } };
  const desk = { model: "echo", handoffs: ["other"], permissions: { call: ["echo", "store", "other"] } };
  const app = await start({ plugins: { echo }, agents: { main, desk, other: { model: "echo" } } });
  expect(await app.run("hi", { conversation: "c" })).toMatchObject({ output: "hi" });
});

test("a loser that ignores its signal holds the answer only briefly, and a notify is left to finish", async () => {
  const [release, mailed] = [gate(), gate<boolean>()];
  const main = (_: unknown, ctx: any) => {
    ctx.notify("mail");
    return Promise.any([ctx.request("deaf"), ctx.request("fast")]);
  };
  const mail = (_: unknown, ctx: any) => release.then(() => mailed.open(ctx.signal.aborted));
  const app = await start({ plugins: { mail, deaf: () => release, fast: () => "won" }, agents: { main } });
  expect(await app.run(1)).toMatchObject({ output: "won" });
  release.open();
  expect(await mailed).toBe(false);
});
