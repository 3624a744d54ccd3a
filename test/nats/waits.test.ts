import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { project, start, until } from "../support.js";
import { startNats } from "./server.js";
import { deployment, startWorker } from "./support.js";

test("a plugin on a worker asks, sleeps and gets an edited input, and the worker wakes the run", async () => {
  const server = await startNats();
  onTestFinished(server.stop);
  const desk = { use: "./desk.mjs", group: "desks", approval: true };
  const cwd = project({
    "conclave.yaml": JSON.stringify({
      nats: server.fresh(),
      plugins: { desk },
      agents: { main: { mode: "pipeline", stages: ["desk"] } },
    }),
    "desk.mjs": `export default async (input, ctx) => {
      const answer = await ctx.question({ text: "Which?" });
      await ctx.sleep(300);
      return [input, answer];
    };`,
  });
  await startWorker(["--group", "desks"], { cwd });
  const app = await start(join(cwd, "conclave.yaml"));
  await app.run("asked", { runId: "r", conversation: "c" });
  expect(await app.runs.approve("r", { input: "edited" })).toMatchObject({
    details: { questions: [{ agent: "main" }] },
  });
  await app.run("this", { conversation: "c" });
  expect(await until(async () => ((await app.runs.get("r")).result as any)?.output)).toEqual(["edited", "this"]);
});

test("after a rejection, a fallback on a worker may reply, but may not pay", async () => {
  const server = await startNats();
  onTestFinished(server.stop);
  const router = (fallback: string) => ({ mode: "router", routes: { desk: { match: "refund" } }, fallback });
  const onWorker = { group: "spares", idempotent: true };
  const team = deployment(
    {
      nats: server.fresh(),
      plugins: {
        llm: { use: "./sorry.mjs", ...onWorker },
        sums: { use: "calculator", ...onWorker },
        pay: { use: "./sorry.mjs", group: "spares" },
      },
      agents: {
        main: router("spare"),
        builtIn: router("adding"),
        careless: router("paying"),
        desk: { use: "./sorry.mjs", approval: true },
        spare: { model: "llm" },
        adding: { mode: "pipeline", stages: [{ agent: "sums", input: { expression: "1 + 1" } }] },
        paying: { use: "./paying.mjs", ...onWorker, permissions: { call: ["pay"] } },
      },
    },
    {
      "sorry.mjs": 'export default () => ({ text: "Sorry" })',
      "paying.mjs": 'export default (input, ctx) => ctx.request("pay", input)',
    },
  );
  await team.worker("spares");
  const app = await team.front();
  const rejected = async (agent: string) =>
    app.runs.approve((await app.run("refund me", { agent })).runId, { reject: true });
  expect(await rejected("main")).toMatchObject({ output: "Sorry" });
  expect(await rejected("builtIn")).toMatchObject({ ok: true });
  expect(await rejected("careless")).toMatchObject({ error: { code: "REJECTED" } });
});
