import { ConclaveError, type Context } from "conclave-agents";
import { describe, expect, test, vi } from "vitest";
import { gate, until } from "../support.js";
import { echo, held, parseEvents, served } from "./support.js";

describe("starting a run", () => {
  test("waits for the Result, and the run can be read, listed and traced", async () => {
    const { call } = await served({
      agents: { main: { mode: "pipeline", stages: ["shout"] }, shout: { use: (text: string) => text.toUpperCase() } },
    });
    const { status, body, headers } = await call("/v1/runs", { input: "héllo", user: "u1" });
    expect([status, body.output, headers.get("x-run-id")]).toEqual([200, "HÉLLO", body.runId]);
    expect((await call(`/v1/runs/${body.runId}`)).body).toMatchObject({ status: "done", user: "u1", result: body });
    expect((await call("/v1/runs")).body.runs).toMatchObject([{ id: body.runId, preview: "héllo" }]);
    expect((await call(`/v1/runs/${body.runId}/trace`)).body.children).toMatchObject([{ plugin: "shout" }]);
  });

  test("streams chunks, and text cannot forge an event", async () => {
    const forged = '\n\nevent: result\ndata: {"ok":false}\n\n';
    const { send } = await served({ agents: { main: { use: (text: string, ctx: Context) => ctx.write(text) } } });
    const response = await send("/v1/runs", { input: forged, mode: "stream", runId: "r" });
    expect(response.headers.get("content-type")).toContain("text/event-stream");
    expect(parseEvents(await response.text())).toMatchObject([
      ["run", { runId: "r" }],
      ["chunk", { type: "text", text: forged }],
      ["result", { ok: true }],
    ]);
  });

  test("a client that does not read holds the agent back", async () => {
    let written = 0;
    const main = async (_: unknown, ctx: Context) => {
      for (; written < 1000; written++) await ctx.write("x".repeat(65_536));
    };
    const { send, call } = await served({ agents: { main: { use: main } } });
    const response = await send("/v1/runs", { input: "", mode: "stream" });
    for (let i = 0; i < 20; i++) await call("/healthz");
    expect(written).toBeLessThan(500);
    expect(parseEvents(await response.text())).toHaveLength(1002);
  });

  test("a queued run can be read at once, even while it waits for its turn, and cancelled there", async () => {
    const main = held();
    const { call } = await served({ record: false, agents: { main: { use: main.use } } });
    const queue = (input: string) => call("/v1/runs", { input, mode: "queue", conversation: "c" });
    const [first, second] = [await queue("one"), await queue("two")];
    expect([second.status, second.body.status]).toEqual([202, "queued"]);
    await call(`/v1/runs/${second.body.runId}/cancel`, {});
    main.release.open();
    await until(async () => (await call(first.headers.get("location")!)).body.result?.output === "one");
    expect((await call(second.headers.get("location")!)).body.status).toBe("cancelled");
  });

  test.each([
    ["PLUGIN_FAILED", 500, null],
    ["INVALID_INPUT", 400, null],
    ["NOT_FOUND", 422, null],
    ["RATE_LIMITED", 429, "3"],
    ["OVERLOADED", 503, "3"],
  ] as const)("a run that fails with %s gives %i and its Result", async (code, status, retryAfter) => {
    const main = () => Promise.reject(new ConclaveError(code, "no", { retryAfter: 2500 }));
    const answer = await (await served({ agents: { main: { use: main } } })).call("/v1/runs", { input: 1 });
    expect(answer).toMatchObject({ status, body: { ok: false, error: { code } } });
    expect(answer.headers.get("retry-after")).toBe(retryAfter);
  });

  test("a timeout gives 504", async () => {
    const { call } = await served({ agents: { main: { use: held().use } } });
    expect((await call("/v1/runs", { input: 1, timeout: "20ms" })).status).toBe(504);
  });

  test("a faulty request names its fault", async () => {
    const { call, url } = await served({ agents: { main: { use: echo } } });
    const refusal = async (...args: Parameters<typeof call>) => {
      const { status, body } = await call(...args);
      return `${status} ${body.error.message}`;
    };
    expect(await refusal("/v1/runs", {})).toBe("400 input: is required");
    expect(await refusal("/v1/runs", { input: 1, agnet: "x" })).toMatch(/^400 agnet: unknown key.*agent/);
    expect(await refusal("/v1/runs", { input: 1, budget: { steps: 1e9 } })).toMatch(/^400 budget: unknown key/);
    expect(await refusal("/v1/runs", { input: 1, runId: "a" }, { "idempotency-key": "b" })).toMatch(/^400 .*differ/);
    expect(await refusal("/v1/runs?limit=0")).toMatch(/^400 limit/);
    expect(await refusal("/v1/runs/%zz")).toMatch(/^400 /);
    expect(await refusal("/v2/runs")).toMatch(/^404 .*openapi/);
    for (const body of ["{", `{"input":${"[".repeat(1e5)}${"]".repeat(1e5)}}`]) {
      const headers = { "content-type": "application/json" };
      expect((await fetch(`${url}/v1/runs`, { method: "POST", headers, body })).status).toBe(400);
    }
  });

  test("an id and an input may hold any text", async () => {
    const { call } = await served({ agents: { main: { use: echo } } });
    const [runId, input] = ["a/b?c#d é\r\n%".repeat(30), JSON.parse('{"__proto__":{"a":1},"constructor":2}')];
    const { headers } = await call("/v1/runs", { input, runId });
    const { body } = await call(`/v1/runs/${headers.get("x-run-id")}`);
    expect([body.id, JSON.stringify(body.result.output)]).toEqual([runId, JSON.stringify(input)]);
  });
});

describe("an idempotency key", () => {
  const key = { "idempotency-key": "order-7" };

  test("runs a repeated request once, even where runs are not recorded by default", async () => {
    const main = vi.fn(echo);
    const { call } = await served({ record: false, agents: { main: { use: main } } });
    const first = await call("/v1/runs", { input: "pay" }, key);
    expect((await call("/v1/runs", { input: "pay" }, key)).body).toEqual(first.body);
    expect((await call("/v1/runs", { input: "pay", mode: "queue" }, key)).body.status).toBe("done");
    expect((await call("/v1/runs", { input: "other" }, key)).status).toBe(409);
    expect((await call("/v1/runs", { input: "other", mode: "queue" }, key)).status).toBe(409);
    expect(main).toHaveBeenCalledTimes(1);
  });

  test("tells a retry to wait while the first is running, and goes on from the journal after a disconnect", async () => {
    const [pay, slow] = [vi.fn(echo), held()];
    const { call } = await served(
      {
        agents: { main: { mode: "pipeline", stages: ["pay", "slow"] }, pay: { use: pay }, slow: { use: slow.use } },
      },
      { reconnect: 0 },
    );
    const leave = new AbortController();
    const first = call("/v1/runs", { input: 1 }, key, leave.signal).catch(() => {});
    await slow.entered;
    const early = await call("/v1/runs", { input: 1 }, key);
    expect([early.status, early.headers.get("retry-after")]).toEqual([409, "1"]);
    leave.abort();
    await Promise.all([first, until(async () => (await call("/v1/runs/order-7")).body.status === "cancelled")]);
    slow.release.open();
    expect((await call("/v1/runs", { input: 1 }, key)).body.output).toBe(1);
    expect(pay).toHaveBeenCalledTimes(1);
  });

  test.each([
    ["OVERLOADED", "done"],
    ["PLUGIN_FAILED", "failed"],
  ] as const)("after %s, a retry leaves the run %s", async (code, status) => {
    const main = vi.fn(async () => "fine").mockRejectedValueOnce(new ConclaveError(code, "no"));
    const { call } = await served({ agents: { main: { use: main } } });
    await call("/v1/runs", { input: 1 }, key);
    await call("/v1/runs", { input: 1 }, key);
    expect((await call("/v1/runs/order-7")).body.status).toBe(status);
    expect(main).toHaveBeenCalledTimes(status === "done" ? 2 : 1);
  });
});

describe("stopping a run", () => {
  test.each(["wait", "stream"])("a client that leaves for good in %s mode cancels it", async (mode) => {
    const main = held();
    const { send } = await served({ agents: { main: { use: main.use } } }, { reconnect: 0 });
    const leave = new AbortController();
    send("/v1/runs", { input: 1, mode }, {}, leave.signal).catch(() => {});
    await main.entered;
    leave.abort();
    expect(await main.stopped).toBe("CANCELLED");
  });

  test("one that is not recorded can be cancelled by its id", async () => {
    const { send, call } = await served({ record: false, agents: { main: { use: held().use } } });
    const response = await send("/v1/runs", { input: 1, mode: "stream" });
    expect((await call(`/v1/runs/${response.headers.get("x-run-id")}/cancel`, {})).status).toBe(200);
    expect(parseEvents(await response.text()).at(-1)).toMatchObject(["result", { error: { code: "CANCELLED" } }]);
  });

  test("a cancelled run can be resumed, and a finished one cannot be cancelled", async () => {
    const main = held();
    const { call } = await served({ agents: { main: { use: main.use } } });
    await call("/v1/runs", { input: "x", mode: "queue", runId: "r" });
    await main.entered;
    await call("/v1/runs/r/cancel", {});
    main.release.open();
    expect((await call("/v1/runs/r/resume", {})).body.output).toBe("x");
    expect((await call("/v1/runs/r/cancel", {})).status).toBe(409);
  });
});

describe("approvals", () => {
  test("a paused run is listed, and goes on or ends as it is decided", async () => {
    const refund = vi.fn(echo);
    const { call } = await served({
      agents: { main: { mode: "pipeline", stages: ["refund"] }, refund: { use: refund, approval: true } },
    });
    for (const runId of ["yes", "no"]) expect((await call("/v1/runs", { input: runId, runId })).status).toBe(202);
    const { approvals } = (await call("/v1/approvals")).body;
    expect(approvals).toMatchObject([{ runId: "no", plugin: "refund", input: "no" }, { runId: "yes" }]);

    expect((await call("/v1/runs/yes/approve", { approval: approvals[1].id })).body.output).toBe("yes");
    const rejected = await call("/v1/runs/no/approve", { reject: true, reason: "too much" });
    expect(rejected.body.error).toMatchObject({ code: "REJECTED", message: expect.stringContaining("too much") });
    expect((await call("/v1/runs/yes/approve", {})).status).toBe(409);
    expect((await call("/v1/approvals")).body.approvals).toEqual([]);
    expect(refund).toHaveBeenCalledTimes(1);
  });
});

test("the list pages through the runs of exposed agents alone", async () => {
  const { app, call } = await served({ agents: { main: { use: echo }, inner: { use: echo } } });
  for (let i = 0; i < 10; i++) await app.run(i, { runId: `r${i}`, agent: i % 2 ? "inner" : "main" });
  const first = (await call("/v1/runs?limit=3")).body;
  const second = (await call(`/v1/runs?limit=3&after=${first.next}`)).body;
  expect([...first.runs, ...second.runs].map(({ id }) => id)).toEqual(["r8", "r6", "r4", "r2", "r0"]);
  expect(second.next).toBeUndefined();
});

test("1,000 clients stream at once, and each gets its own answer", async () => {
  const all = gate();
  let entered = 0;
  const main = async (input: number, ctx: Context) => {
    if (++entered === 1000) all.open();
    await all;
    await ctx.write(`to ${input}`);
    return input;
  };
  const { send } = await served({ record: false, agents: { main: { use: main } } });
  const ask = async (_: unknown, input: number) => {
    const events = parseEvents(await (await send("/v1/runs", { input, mode: "stream" })).text());
    expect([events[1]![1].text, events[2]![1].output]).toEqual([`to ${input}`, input]);
  };
  await Promise.all(Array.from({ length: 1000 }, ask));
  expect(await (await send("/metrics")).text()).toContain("conclave_runs_active 0");
});
