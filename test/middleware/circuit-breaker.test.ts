import { afterEach, expect, test, vi } from "vitest";
import { gate, start } from "../support.js";
import { behind, scripted } from "./support.js";

const broken = { code: "PLUGIN_FAILED" };

async function codes(app, runs: number, options = {}) {
  const seen: string[] = [];
  for (let i = 0; i < runs; i++) seen.push((await app.run(1, options)).error?.code ?? "ok");
  return seen;
}

/** Moves the monotonic clock past the default cooldown. */
function coolDown() {
  const later = performance.now() + 31_000;
  vi.spyOn(performance, "now").mockReturnValue(later);
}

afterEach(() => vi.restoreAllMocks());

test("failures in a row open the circuit; a success or bad input is not one", async () => {
  const target = scripted(broken, "ok", broken, { code: "INVALID_INPUT" }, broken);
  const app = await behind("circuit-breaker", { failures: 2 }, target);
  expect((await codes(app, 7)).slice(4)).toEqual(["PLUGIN_FAILED", "UNAVAILABLE", "UNAVAILABLE"]);
  expect(target.calls).toBe(5);
});

test("a plugin's timeouts open it", async () => {
  const hang = (_, ctx) => new Promise((resolve) => ctx.onAbort(resolve));
  const app = await behind("circuit-breaker", { failures: 1 }, hang, { timeout: "300ms" });
  expect(await codes(app, 2)).toEqual(["TIMEOUT", "UNAVAILABLE"]);
});

test("after the cooldown one call probes: a failure opens the circuit again, and a success closes it", async () => {
  const [started, answer] = [gate(), gate<string>()];
  const probe = () => started.open() ?? answer;
  const app = await behind("circuit-breaker", { failures: 1 }, scripted(broken, broken, probe, "ok"));
  await codes(app, 1);
  coolDown();
  expect(await codes(app, 2)).toEqual(["PLUGIN_FAILED", "UNAVAILABLE"]);
  coolDown();
  const probing = app.run(1);
  await started;
  expect(await codes(app, 1)).toEqual(["UNAVAILABLE"]);
  answer.open("ok");
  await probing;
  expect(await codes(app, 2)).toEqual(["ok", "ok"]);
});

test("a slow success from before the circuit opened does not close it", async () => {
  const answer = gate<string>();
  const target = scripted(() => answer, broken);
  const app = await behind("circuit-breaker", { failures: 1 }, target);
  const slow = app.run(1);
  await codes(app, 1);
  answer.open("ok");
  await slow;
  expect(await codes(app, 1)).toEqual(["UNAVAILABLE"]);
});

test("each target has its own circuit", async () => {
  const app = await start({ middleware: ["circuit-breaker"], agents: { bad: scripted(broken), good: () => 1 } });
  expect((await codes(app, 6, { agent: "bad" })).at(-1)).toBe("UNAVAILABLE");
  expect(await codes(app, 1, { agent: "good" })).toEqual(["ok"]);
});
