import { expect, test } from "vitest";
import { start } from "../support.js";
import { behind, scripted } from "./support.js";

test("calls past the limit are refused, with the time to wait", async () => {
  const target = scripted("ok");
  const app = await behind("rate-limit", { limit: 2, per: "1h" }, target);
  const results = await Promise.all([app.run(1), app.run(2), app.run(3)]);
  expect(results[2].error).toMatchObject({ code: "RATE_LIMITED", retryAfter: expect.closeTo(3_600_000, -5) });
  expect(target.calls).toBe(2);
});

test("with maxWait, calls wait their turn and no period holds more than the limit", async () => {
  const app = await behind("rate-limit", { limit: 2, per: "50ms", maxWait: "10s" }, () => performance.now());
  const began = performance.now();
  const results = await Promise.all(Array.from({ length: 7 }, () => app.run(1)));
  for (const [i, { output }] of results.entries()) expect(output - began).toBeGreaterThan(Math.floor(i / 2) * 50 - 5);
});

test("each target has its own count, and with scope: user so has each user", async () => {
  const app = await start({
    middleware: [{ use: "rate-limit", config: { limit: 1, per: "1h", scope: "user" } }],
    agents: { a: () => 1, b: () => 1 },
  });
  const passes = async (agent, user) => (await app.run(1, { agent, user })).ok;
  const outcomes = [
    await passes("a", "ann"),
    await passes("b", "ann"),
    await passes("a", "bo"),
    await passes("a", "ann"),
  ];
  expect(outcomes).toEqual([true, true, true, false]);
});
