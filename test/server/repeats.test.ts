import { once } from "node:events";
import { request } from "node:http";
import type { Context } from "conclave-agents";
import { serve } from "conclave-agents/server";
import OpenAI from "openai";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { gate, until } from "../support.js";
import { CLIENTS } from "./clients.js";
import { client, echo, held, outage, raw, served, stages } from "./support.js";

/** A desk whose payments are numbered, and stay under way until the test lets them end. */
async function slowDesk(config: object = {}) {
  const release = gate();
  let payments = 0;
  const pay = async (_: unknown, ctx: Context) => {
    const number = ++payments;
    await release;
    return `payment ${number} for ${ctx.user ?? "anyone"}`;
  };
  const desk = await served({ ...stages(pay), ...config });
  /** Starts a request, and leaves once its payment is under way. */
  const abandon = async (ask: (signal: AbortSignal) => Promise<unknown>) => {
    const [leave, before] = [new AbortController(), payments];
    const asked = ask(leave.signal).catch(() => {});
    await until(() => payments > before);
    leave.abort();
    await asked;
    // A whole exchange, so that the server has seen the disconnect.
    await desk.call("/healthz");
  };
  return { ...desk, release, abandon, payments: () => payments };
}

describe.each(Object.entries(CLIENTS))("%s", (_, chat) => {
  describe.each([false, true])("with stream: %s", (stream) => {
    test("a pause is a reply, and leaves one approval", async () => {
      const { url, call } = await served({ ...stages({ use: echo, approval: true }), pausedReply: "Un instant." });
      expect(await chat(url, "refund", { stream })).toBe("Un instant.");
      expect((await call("/v1/approvals")).body.approvals).toHaveLength(1);
    });

    test.each([true, false])("a request sent again after a timeout meets its run (record: %s)", async (record) => {
      const { url, abandon, release } = await slowDesk({ record });
      await abandon((signal) => chat(url, "refund", { stream, signal }));
      release.open();
      expect(await chat(url, "refund", { stream })).toBe("payment 1 for anyone");
      // The customer has the answer now, so the same words are a new request.
      expect(await chat(url, "refund", { stream })).toBe("payment 2 for anyone");
    });
  });

  test("another customer does not get an abandoned run", async () => {
    const { url, abandon, release } = await slowDesk();
    await abandon((signal) => chat(url, "refund", { user: "ann", signal }));
    release.open();
    expect(await chat(url, "refund", { user: "bob" })).toBe("payment 2 for bob");
    expect(await chat(url, "refund", { user: "ann" })).toBe("payment 1 for ann");
  });
});

test.each(["AI SDK", "LangChain"])("%s retries a failure that came before any effect", async (name) => {
  const { url } = await served(stages({ use: vi.fn(echo).mockImplementationOnce(outage), idempotent: true }));
  expect(await CLIENTS[name]!(url, "hello")).toBe("hello");
});

test("strangers who say the same words at once get a run each", async () => {
  const { url, release, payments } = await slowDesk();
  const replies = [1, 2, 3].map(() => CLIENTS.openai!(url, "refund"));
  await until(() => payments() === 3);
  release.open();
  expect(new Set(await Promise.all(replies)).size).toBe(3);
});

test.each([
  [
    "system message",
    {
      messages: [
        { role: "system", content: "For Bob" },
        { role: "user", content: "refund" },
      ],
    },
    {},
  ],
  ["metadata", { metadata: { customer: "bob" } }, {}],
  ["address", {}, { "x-forwarded-for": "192.0.2.7" }],
])("a request with another %s does not get an abandoned run", async (_, fields, headers) => {
  const { call, abandon, release } = await slowDesk();
  const body = { model: "main", messages: [{ role: "user", content: "refund" }] };
  await abandon((signal) => call("/v1/chat/completions", body, {}, signal));
  release.open();
  const { choices } = (await call("/v1/chat/completions", { ...body, ...fields }, headers)).body;
  expect(choices[0].message.content).toBe("payment 2 for anyone");
});

test("the openai package's own timeout and retry pay once", async () => {
  const { url, release, payments } = await slowDesk();
  let tries = 0;
  const counting: typeof fetch = (...args) => {
    if (++tries === 2) release.open();
    return fetch(...args);
  };
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", timeout: 1000, fetch: counting });
  await openai.chat.completions.create({ model: "main", messages: [{ role: "user", content: "refund" }] });
  expect([tries > 1, payments()]).toEqual([true, 1]);
});

test("a user's numbered retry meets its run even if the answer was sent, and a first try does not", async () => {
  const { call, release } = await slowDesk();
  release.open();
  const ask = async (tries: string) =>
    (await call("/v1/runs", { input: "refund", user: "ann" }, { "x-stainless-retry-count": tries })).body.output;
  expect([await ask("0"), await ask("1"), await ask("0")]).toEqual([1, 1, 2].map((n) => `payment ${n} for ann`));
});

test("a repeat meets its run on another server of the same store", async () => {
  const { app, call, abandon, release } = await slowDesk();
  const other = await serve(app, { port: 0 });
  onTestFinished(() => other.close());
  await abandon((signal) => call("/v1/runs", { input: "refund" }, {}, signal));
  const again = client(other.url).call("/v1/runs", { input: "refund" });
  release.open();
  expect((await again).body.output).toBe("payment 1 for anyone");
});

test("a run that nobody comes back for is cancelled, and a later repeat goes on from its record", async () => {
  const [pay, slow] = [vi.fn(echo), held()];
  const { call } = await served(stages(pay, slow.use), { reconnect: 1 });
  const leave = new AbortController();
  call("/v1/runs", { input: "refund" }, {}, leave.signal).catch(() => {});
  await slow.entered;
  leave.abort();
  expect(await slow.stopped).toBe("CANCELLED");
  slow.release.open();
  expect((await call("/v1/runs", { input: "refund" })).body.output).toBe("refund");
  expect(pay).toHaveBeenCalledTimes(1);
});

test("an approved run goes on when its approver leaves", async () => {
  const pay = held();
  const { call } = await served(stages({ use: pay.use, approval: true }), { reconnect: 0 });
  await call("/v1/runs", { input: "refund", runId: "r" });
  const leave = new AbortController();
  const approving = call("/v1/runs/r/approve", { mode: "stream" }, {}, leave.signal).catch(() => {});
  await pay.entered;
  leave.abort();
  await approving;
  for (let i = 0; i < 5; i++) expect((await call("/v1/runs/r")).body.status).toBe("running");
  pay.release.open();
  await until(async () => (await call("/v1/runs/r")).body.status === "done");
});

test("an agent that a slow reader held back goes on when the reader leaves", async () => {
  const done = gate<string>();
  const main = async (_: unknown, ctx: Context) => {
    for (let i = 0; i < 300; i++) await ctx.write("x".repeat(65_536));
    done.open("finished");
  };
  const { send } = await served({ agents: { main: { use: main } } });
  await (await send("/v1/runs", { input: "", mode: "stream" })).body!.cancel();
  expect(await done).toBe("finished");
});

test("a client that left just before its answer was written has not had it", async () => {
  const body = JSON.stringify({ input: "refund" });
  let payments = 0;
  const pay = () => {
    // The run ends in this same turn of the loop, before the server can have read of the disconnect.
    if (++payments === 1) socket.destroy();
    return payments;
  };
  const { url } = await served({ ...stages(pay), record: false });
  const headers = { "content-type": "application/json" };
  const socket = request(`${url}/v1/runs`, { method: "POST", headers }).end(body);
  await once(socket, "error");
  expect(JSON.parse((await raw(`${url}/v1/runs`, headers, "POST", body)).text).output).toBe(1);
});

test("a repeat meets a run that paused as its server died, though an approver has since resumed it", async () => {
  const [check, pay] = [held(), held()];
  const { app, call } = await served(stages(check.use, { use: pay.use, approval: true }));
  const store = await app.store();
  const receipts = () => store.list(["requests"]);
  const first = call("/v1/runs", { input: "refund" });
  await check.entered;
  const [receipt] = await receipts();
  check.release.open();
  const { runId } = (await first).body;
  await until(async () => (await receipts()).length === 0);
  // This is what a server leaves if it dies before it has answered.
  const revision = await store.put(["requests"], receipt!.key, receipt!.value);
  const approving = call(`/v1/runs/${runId}/approve`, {});
  await pay.entered;
  const again = call("/v1/runs", { input: "refund" });
  await Promise.race([again, until(async () => (await receipts())[0]?.revision !== revision)]);
  pay.release.open();
  await approving;
  expect((await again).body).toMatchObject({ runId, output: "refund" });
});
