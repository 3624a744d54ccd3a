import { expect, onTestFinished, test, vi } from "vitest";
import { gate, until } from "../support.js";
import { echo, failing, pipeline } from "./support.js";

const retry = { times: 2, delay: 1 };

function counted(agent) {
  const wrapper = (input, ctx) => agent(++wrapper.calls, input, ctx);
  wrapper.calls = 0;
  return wrapper;
}

test("a stage is tried again until it succeeds", async () => {
  const flaky = counted((call) => (call < 3 ? failing()() : "done"));
  const app = await pipeline([{ agent: "flaky", retry }], { flaky });
  expect(await app.run(1)).toMatchObject({ output: "done" });
});

test.each([
  ["PLUGIN_FAILED", retry, 3],
  ["PLUGIN_FAILED", 1, 2],
  ["PLUGIN_FAILED", { ...retry, on: ["TIMEOUT"] }, 1],
  ["INVALID_INPUT", retry, 1],
  ["BUDGET_EXCEEDED", retry, 1],
])("%s with retry: %j is tried %i times", async (code, retry, calls) => {
  const bad = counted(failing(code));
  const app = await pipeline([{ agent: "bad", retry }], { bad });
  expect(await app.run(1)).toMatchObject({ error: { code } });
  expect(bad.calls).toBe(calls);
});

test("each try has its own timeout, and then the fallback gets the same input", async () => {
  const hang = counted(() => new Promise(() => {}));
  const stage = { agent: "hang", input: "<{{ input }}>", timeout: "200ms", retry, onError: { fallback: "echo" } };
  const app = await pipeline([stage], { hang: { use: hang, grace: 1 }, echo });
  expect(await app.run("x")).toMatchObject({
    output: "<x>",
    details: { recovered: [{ step: "hang", error: { code: "TIMEOUT" }, fallback: "echo" }] },
  });
  expect(hang.calls).toBe(3);
});

test("a skipped stage hands on what it received", async () => {
  const app = await pipeline([{ agent: "bad", onError: "skip" }, "echo"], { bad: failing(), echo });
  expect(await app.run("x")).toMatchObject({ output: "x", details: { skipped: ["bad"], failures: 1 } });
});

test.each(["skip", { fallback: "echo" }])("onError: %j does not hide a spent budget", async (onError) => {
  const app = await pipeline([{ agent: "bad", onError }], { bad: failing("BUDGET_EXCEEDED"), echo });
  expect(await app.run(1)).toMatchObject({ error: { code: "BUDGET_EXCEEDED" } });
});

test("cancelling a run ends its wait for the next try", async () => {
  const failed = gate();
  const bad = counted(() => failing()().finally(() => setImmediate(failed.open)));
  const app = await pipeline([{ agent: "bad", retry: { delay: "1h", maxDelay: "1h" } }], { bad });
  const controller = new AbortController();
  const running = app.run(1, { signal: controller.signal });
  await failed;
  controller.abort();
  expect(await running).toMatchObject({ error: { code: "CANCELLED" } });
  await app.close();
  expect(bad.calls).toBe(1);
});

test("once text has reached the caller, no second answer is added to it", async () => {
  const half = counted((_, __, ctx) => ctx.write("Half an ans").then(failing()));
  const app = await pipeline([{ agent: "half", retry, onError: { fallback: "echo" } }], { half, echo });
  const stream = app.stream("x");
  let text = "";
  for await (const chunk of stream) text += chunk.text;
  expect([text, half.calls]).toEqual(["Half an ans", 1]);
  expect(await stream.result).toMatchObject({ ok: false });
});

test("many items wait for a retry without a warning, and none waits on once the pipeline has failed", async () => {
  const [warn, sleep, wake] = [
    vi.spyOn(process, "emitWarning"),
    vi.spyOn(globalThis, "setTimeout"),
    vi.spyOn(globalThis, "clearTimeout"),
  ];
  onTestFinished(() => void vi.restoreAllMocks());
  const stages = [
    { agent: "down", each: true, concurrency: 20, retry: { delay: "1h", maxDelay: "1h" } },
    { agent: "late", needs: [] },
  ];
  const app = await pipeline(stages, {
    down: failing(),
    late: () => until(() => waits().length === 20).then(failing()),
  });
  const waits = () => sleep.mock.results.filter((_, i) => Number(sleep.mock.calls[i]![1]) >= 1_800_000);
  expect(await app.run([...Array(20).keys()])).toMatchObject({ error: { message: 'stage "late": it broke' } });
  await until(() => waits().every(({ value }) => wake.mock.calls.some(([timer]) => timer === value)));
  expect(warn).not.toHaveBeenCalled();
});
