import { expect, test } from "vitest";
import { start } from "../support.js";
import { behind, scripted, streamed } from "./support.js";

const down = { code: "UNAVAILABLE" };

test("an error that may pass is tried again", async () => {
  const app = await behind("retry", { delay: 1 }, scripted(down, { code: "RATE_LIMITED" }, "done"));
  expect(await app.run(1)).toMatchObject({ output: "done" });
});

test.each([
  [down, {}, 3],
  [down, { times: 4 }, 5],
  [{ code: "PLUGIN_FAILED" }, {}, 1],
  [{ code: "PLUGIN_FAILED", retryable: true }, {}, 3],
  [{ code: "PLUGIN_FAILED" }, { on: ["PLUGIN_FAILED"] }, 3],
  [{ ...down, retryable: false }, {}, 1],
  [{ code: "BUDGET_EXCEEDED", retryable: true }, {}, 1],
  [{ ...down, retryAfter: 3_600_000 }, {}, 1],
])("%j with %j is tried %i times", async (error, config, calls) => {
  const target = scripted(error);
  const app = await behind("retry", { delay: 1, ...config }, target);
  expect(await app.run(1)).toMatchObject({ error: { code: error.code } });
  expect(target.calls).toBe(calls);
});

test("waits double, and are at least what the error asks for", async () => {
  const times: number[] = [];
  const fail = (error) => () => times.push(performance.now()) && Promise.reject(error);
  const target = scripted(fail({ ...down, retryAfter: 100 }), fail(down), fail(down), fail(down));
  await (await behind("retry", { times: 3, delay: 20 }, target)).run(1);
  const waits = times.slice(1).map((time, i) => time - times[i]);
  for (const [i, least] of [100, 20, 40].entries()) expect(waits[i]).toBeGreaterThan(least - 2);
});

test("a try that would miss the deadline is not waited for", async () => {
  const app = await behind("retry", { delay: "2m", maxDelay: "2m" }, scripted(down), { timeout: "30s" });
  expect(await app.run(1)).toMatchObject({ error: { code: "UNAVAILABLE" } });
});

test("a call that has streamed text is not tried again", async () => {
  const target = scripted((_, ctx) => ctx.write("Hel").then(() => Promise.reject(down)));
  const app = await behind("retry", { delay: 1 }, target);
  expect(await streamed(app.stream(1))).toMatchObject({ text: "Hel", ok: false });
});

test("tries do not multiply through a debate that misses its quorum", async () => {
  const member = scripted(down);
  const app = await start({
    middleware: [{ use: "retry", config: { delay: 1, on: [down.code, "PLUGIN_FAILED"] } }],
    agents: { member, other: () => "yes", main: { mode: "debate", members: ["member", "other"], quorum: 2 } },
  });
  expect(await app.run("?")).toMatchObject({ error: { code: "PLUGIN_FAILED", tries: 3 } });
  expect(member.calls).toBe(3);
});

test("around every plugin, tries do not multiply with depth", async () => {
  const leaf = scripted(down);
  const app = await start({
    middleware: [{ use: "retry", config: { delay: 1 } }],
    agents: { leaf, inner: { mode: "pipeline", stages: ["leaf"] }, main: { mode: "pipeline", stages: ["inner"] } },
  });
  expect(await app.run(1)).toMatchObject({ error: { message: expect.stringMatching(/it broke \(tried 3 times\)$/) } });
  expect(leaf.calls).toBe(3);
});
