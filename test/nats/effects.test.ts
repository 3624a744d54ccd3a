import { afterAll, expect, test } from "vitest";
import { startNats } from "./server.js";
import { deployment, step } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

/** Fails once in each run, whichever worker has it. */
const FLAKY = `import { writeFileSync } from "node:fs";
export default (input, ctx) => {
  try { writeFileSync(ctx.dir + "/" + ctx.runId, "", { flag: "wx" }); } catch { return input; }
  throw Object.assign(new Error("503"), { code: "UNAVAILABLE" });
};`;

test.each([false, true])("a worker's effect is made once, with record: %s", async (record) => {
  const pipeline = (...stages: unknown[]) => ({ mode: "pipeline", stages });
  const agents = {
    retried: pipeline({ agent: "desk", retry: { delay: 1 } }),
    rescued: pipeline({ agent: "desk", onError: { fallback: "spare" } }),
    desk: { ...pipeline("refund", "flaky"), group: "desks" },
    spare: { ...pipeline("refund"), group: "desks" },
    refund: step(),
    flaky: { use: "./flaky.mjs", isolation: "inline" },
  };
  const { front, worker, log } = deployment({ nats: server.fresh(), record, agents }, { "flaky.mjs": FLAKY });
  await worker("desks");
  const app = await front();
  expect(await app.run({}, { agent: "retried", runId: "a" })).toMatchObject({ ok: true });
  expect(await app.run({}, { agent: "rescued", runId: "b" })).toMatchObject({ ok: true, details: { failures: 1 } });
  expect((await app.run({}, { agent: "desk", runId: "c" })).error).toMatchObject({ retryable: false });
  expect(log().map(({ run }) => run)).toEqual(["a", "b", "c"]);
});
