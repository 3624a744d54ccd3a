import { ConclaveError } from "conclave-agents";
import { describe, expect, test, vi } from "vitest";
import { CLIENTS } from "./clients.js";
import { echo, outage, served, stages } from "./support.js";

describe.each(Object.entries(CLIENTS))("%s", (_, chat) => {
  test.each([
    { stream: false, record: true },
    { stream: true, record: true },
    { stream: false, record: false },
  ])("a request that fails after its effect runs it once: %j", async ({ stream, record }) => {
    const pay = vi.fn(echo);
    const { url } = await served({ ...stages(pay, outage), record });
    await expect(chat(url, "refund", { stream })).rejects.toThrow("the model is down");
    expect(pay).toHaveBeenCalledTimes(1);
  });

  test("an agent that has its effect in its own code, and then breaks, runs once", async () => {
    const main = vi.fn(() => Promise.reject(new Error("it broke")));
    const { url } = await served({ agents: { main: { use: main } } });
    await expect(chat(url, "refund")).rejects.toThrow("it broke");
    expect(main).toHaveBeenCalledTimes(1);
  });
});

test("after an effect, REST invites a retry only of a request that has a key", async () => {
  const [pay, model] = [vi.fn(echo), vi.fn(echo).mockImplementationOnce(outage).mockImplementationOnce(outage)];
  const { call } = await served(stages(pay, { use: model, idempotent: true }));
  const ask = async (key = {}) => {
    const { status, headers } = await call("/v1/runs", { input: "refund" }, key);
    return `${status} ${headers.get("retry-after")}`;
  };
  const key = { "idempotency-key": "k" };
  expect([await ask(), await ask(key), await ask(key)]).toEqual(["422 null", "503 1", "200 null"]);
  expect(pay).toHaveBeenCalledTimes(2);
});

test("a crash gives 500 before an effect, and a status that nobody retries after one", async () => {
  const broken = () => Promise.reject(new Error("it broke"));
  const status = async (config: object) => (await (await served(config)).call("/v1/runs", { input: 1 })).status;
  expect([await status(stages(broken, echo)), await status(stages(echo, broken))]).toEqual([500, 422]);
});

test("a key does not retry a failure that its plugin calls final", async () => {
  const pay = vi.fn(() => Promise.reject(new ConclaveError("UNAVAILABLE", "it may have paid", { retryable: false })));
  const { call } = await served(stages(echo, pay));
  const ask = async () => (await call("/v1/runs", { input: "refund", runId: "k" })).status;
  expect([await ask(), await ask()]).toEqual([422, 422]);
  expect(pay).toHaveBeenCalledTimes(1);
});

test.each([
  ["is the agent", (pay: unknown) => ({ use: pay })],
  ["is a stage", () => ({ mode: "pipeline", stages: ["pay"] })],
])("a key does not repeat a plugin that %s, pays in its own code and passes on an outage", async (_, main) => {
  const pay = vi.fn((_input, ctx) => ctx.request("model"));
  const plugins = { pay: { use: pay }, model: { use: outage, idempotent: true } };
  const { call } = await served({ plugins, agents: { main: main(pay) } });
  const ask = async (runId?: string) => (await call("/v1/runs", { input: "refund", runId })).status;
  expect([await ask("k"), await ask("k"), pay.mock.calls.length, await ask()]).toEqual([422, 422, 1, 422]);
});
