import { expect, test } from "vitest";
import { start } from "../support.js";

test.each([".", ".."])("the run id %s is refused, though a run that was stored under it still opens", async (id) => {
  const use = (input: unknown, ctx: any) =>
    ctx.service("store").put(["runs"], id, {
      format: 1,
      id,
      status: "queued",
      agent: "echo",
      input,
      attempts: 0,
      crashes: 0,
      startedAt: 1,
    });
  const app = await start({ agents: { main: { use }, echo: { use: (text: string) => text } } });
  expect(await app.run("hi", { runId: id })).toMatchObject({ error: { code: "INVALID_INPUT" } });
  expect(await app.run("hi", { runId: `${id}..` })).toMatchObject({ ok: true });
  expect(await app.runs.get(id)).toMatchObject({ id, input: "hi" });
  expect(await app.runs.resume(id, { force: true })).toMatchObject({ output: "hi" });
});
