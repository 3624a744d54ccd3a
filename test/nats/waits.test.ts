import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { project, start, until } from "../support.js";
import { startNats } from "./server.js";
import { startWorker } from "./support.js";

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
