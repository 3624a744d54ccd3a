import { Client, type ElicitResult, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { type Context, definePlugin } from "conclave-agents";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { CLI, gate, project } from "../support.js";
import { type Bearer, servedWithAuth } from "./identities.js";

const ERAS = { 2025: "legacy", 2026: { pin: "2026-07-28" } } as const;
type Era = keyof typeof ERAS;
type Fill = (form: any) => ElicitResult | Promise<ElicitResult>;

/** A client that shows forms, if it is given somebody to fill them in. */
async function connect(era: Era, transport: Parameters<Client["connect"]>[0], fill?: Fill) {
  const capabilities = fill && { elicitation: {} };
  const client = new Client({ name: "test", version: "1" }, { capabilities, versionNegotiation: { mode: ERAS[era] } });
  if (fill) client.setRequestHandler("elicitation/create", ({ params }) => fill(params));
  onTestFinished(() => client.close());
  await client.connect(transport);
  const call = async (args: object, options = {}, name = "main") => {
    const { content, isError, _meta } = await client.callTool({ name, arguments: { ...args } }, options);
    const [text, hint] = content.map((block) => (block as { text: string }).text);
    return { text, hint, isError, question: _meta?.["conclave/question"] as string };
  };
  return { client, call };
}

function overHttp(era: Era, { url, token }: Bearer, fill?: Fill) {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return connect(era, new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }), fill);
}

function overStdio(era: Era, fill?: Fill) {
  const cwd = project({
    "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }\n",
    "main.mjs": `let tickets = 0;
      export default async (input, ctx) => {
        const ticket = await ctx.decide("ticket", async () => ++tickets);
        const amount = await ctx.question({ text: "How much?", schema: { type: "number", multipleOf: 5 } });
        return [ticket, amount, await ctx.question({ text: "Sure?", schema: { type: "boolean" } })].join();
      };`,
  });
  const transport = new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp"], cwd, stderr: "ignore" });
  return connect(era, transport, fill);
}

const accept = (answer: string | number | boolean): ElicitResult => ({ action: "accept", content: { answer } });
const answer = (question: string, value: unknown) => ({ conclave_answer: { question, value } });

const refund = (pay: () => unknown = () => "paid") =>
  definePlugin({
    input: z.strictObject({ order: z.int() }),
    async execute({ order }, ctx) {
      const isSure = await ctx.question({ text: `Refund ${order}?`, schema: z.boolean() });
      return isSure ? `${order} ${await pay()}` : "kept";
    },
  });

describe.each([2025, 2026] as const)("a client of the %d protocol", (era) => {
  test("shows each question as a form over stdio, and again if the answer does not fit", async () => {
    const replies = [accept(7), accept(40), accept(false)];
    const fill = vi.fn<Fill>(() => replies.shift()!);
    const { call } = await overStdio(era, fill);
    expect(await call({ input: "refund" })).toMatchObject({ text: "1,40,false" });
    expect(fill.mock.calls.map(([form]) => [form.message, form.requestedSchema.properties.answer])).toEqual([
      ["How much?", { type: "number" }],
      ["That answer does not fit: must be multiple of 5. How much?", { type: "number" }],
      ["Sure?", { type: "boolean" }],
    ]);
  });

  test("can still answer after the user has dismissed a form", async () => {
    const replies: ElicitResult[] = [{ action: "decline", content: { answer: 5 } }, accept(true)];
    const { call } = await overStdio(era, () => replies.shift()!);
    const { text, isError, question } = await call({ input: "refund" });
    expect([text, isError]).toEqual(["How much?", undefined]);
    expect(await call({ input: "refund", ...answer(question, "$40") })).toMatchObject({ text: "1,40,true" });
  });

  test("with no forms, answers as the result tells it to, though the agent takes an object", async () => {
    const { ada, app } = await servedWithAuth({ agents: { main: { use: refund() } } });
    const { client, call } = await overHttp(era, ada);
    const [tool] = (await client.listTools()).tools;
    expect(Object.keys(tool!.inputSchema.properties!)).toEqual(["order", "conclave_answer"]);
    const { text, hint } = await call({ order: 7, conclave_answer: null });
    expect(text).toBe("Refund 7?");
    const told = (value: string) =>
      JSON.parse(`{${/"conclave_answer": {.*?}/.exec(hint!)![0]}}`.replace(/<.*>/, value));
    expect(await call({ order: 7, ...told("maybe") })).toMatchObject({
      text: expect.stringMatching(/does not fit.*Refund 7/),
      hint,
    });
    expect(await call({ order: 7, ...told("oui") })).toMatchObject({ text: "7 paid" });
    expect((await app.runs.list()).runs).toHaveLength(1);
    expect((await app.runs.decisions()).waits).toMatchObject([{ decision: { by: "ada", answer: true } }]);
  });

  test("gets the outcome by repeating an answer that timed out, and cannot use it for another request", async () => {
    const [entered, release] = [gate(), gate<string>()];
    const pay = vi.fn(() => Promise.resolve(entered.open()).then(() => release));
    const { ada } = await servedWithAuth({ agents: { main: { use: refund(pay) } } });
    const { call } = await overHttp(era, ada);
    const yes = answer((await call({ order: 7 })).question, true);
    const stop = new AbortController();
    const first = call({ order: 7, ...yes }, { signal: stop.signal }).catch(() => {});
    await entered;
    stop.abort();
    await first;
    const second = call({ order: 7, ...yes });
    expect(await call({ order: 8, ...yes })).toMatchObject({ isError: true, text: expect.stringMatching(/^CONFLICT/) });
    release.open("paid");
    expect(await second).toMatchObject({ text: "7 paid" });
    expect(pay).toHaveBeenCalledTimes(1);
  });

  test("answers no approval, no question to the staff and nobody else's", async () => {
    const main = (input: string, ctx: Context) =>
      input === "pay" ? ctx.request("pay") : ctx.question({ text: "Fraud?", to: input as "user" | "staff" });
    const { app, ada, bob, sam, operator } = await servedWithAuth({
      plugins: { pay: { use: () => "paid", approval: true } },
      agents: { main, other: { use: main, expose: true } },
    });
    const fill = vi.fn<Fill>(() => accept("yes"));
    for (const who of [ada, sam, operator]) {
      const { call } = await overHttp(era, who, fill);
      for (const input of ["pay", "staff"]) expect((await call({ input })).question).toBeUndefined();
    }
    expect(fill).not.toHaveBeenCalled();
    await ada.call("/v1/runs", { input: "user" });
    const { waits } = await app.runs.waits();
    expect(waits).toHaveLength(7);
    for (const who of [ada, bob, sam, operator]) {
      const { client } = await overHttp(era, who);
      for (const wait of waits) {
        const name = who === ada && wait === waits.at(-1) ? "other" : "main";
        const byForm = { arguments: {}, requestState: `1 ${wait.id}`, inputResponses: { form: accept("yes") } };
        for (const params of [{ arguments: answer(wait.id, "yes") }, byForm]) {
          const { content } = await client.callTool({ name, ...params });
          expect(content).toMatchObject([{ text: expect.stringMatching(/^NOT_FOUND/) }]);
        }
      }
    }
    expect((await app.runs.waits()).total).toBe(7);
  });
});

test("a 2025 client whose call times out during a form goes on from that question by calling again", async () => {
  const stop = new AbortController();
  const replies = [accept(40), undefined, accept(true)];
  const { call } = await overStdio(2025, () => replies.shift() ?? new Promise(() => stop.abort()));
  await expect(call({ input: "refund" }, { signal: stop.signal })).rejects.toThrow();
  expect(await call({ input: "refund" })).toMatchObject({ text: "1,40,true" });
});

test.each([30_000, 1])("a 2026 call that times out after its form meets its run again: %d ms", async (reconnect) => {
  const [entered, release] = [gate(), gate<string>()];
  const pay = vi.fn(() => Promise.resolve(entered.open()).then(() => release));
  const { ada } = await servedWithAuth({ agents: { main: { use: refund(pay) } } }, {}, { reconnect });
  const { client, call } = await overHttp(2026, ada, () => accept(true));
  const stop = new AbortController();
  const first = call({ order: 7 }, { signal: stop.signal }).catch(() => {});
  await entered;
  stop.abort();
  await Promise.all([first, client.listTools()]);
  release.open("paid");
  expect(await call({ order: 7 })).toMatchObject({ text: "7 paid" });
  expect(pay).toHaveBeenCalledTimes(1);
  await call({ order: 7 });
  expect(pay).toHaveBeenCalledTimes(2);
});

test("an answer that is repeated after conclave mcp was killed goes on with its run", async () => {
  const cwd = project({
    "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }\n",
    "main.mjs": `export default async (input, ctx) => {
      const city = await ctx.question({ text: "Which city?" });
      if (process.env.CRASH) process.kill(process.pid, "SIGKILL");
      return input + " to " + city;
    };`,
  });
  const started = (env = {}) =>
    connect(
      2025,
      new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp"], cwd, env, stderr: "ignore" }),
    );
  const { call } = await started({ CRASH: "1" });
  const args = { input: "Fly", ...answer((await call({ input: "Fly" })).question, "Oslo") };
  await expect(call(args)).rejects.toThrow();
  expect(await (await started()).call(args)).toMatchObject({ text: "Fly to Oslo" });
});

test("an answer to a run that was cancelled is told so", async () => {
  const { ada, app } = await servedWithAuth({ agents: { main: { use: refund() } } });
  const { call } = await overHttp(2025, ada);
  const { question } = await call({ order: 7 });
  await app.runs.cancel((await app.runs.list()).runs[0]!.id);
  expect((await call({ order: 7, ...answer(question, true) })).text).toMatch(/^CONFLICT.*is cancelled/);
});

test("over HTTP, a 2026 client gets a form and a 2025 client gets the question", async () => {
  const { ada } = await servedWithAuth({ agents: { main: { use: refund() } } });
  const textIn = async (era: Era) => (await (await overHttp(era, ada, () => accept(true))).call({ order: 7 })).text;
  expect([await textIn(2026), await textIn(2025)]).toEqual(["7 paid", "Refund 7?"]);
});

test("a flat object is one form, and a list is left to the model", async () => {
  const main = async (_: unknown, ctx: Context) => [
    await ctx.question({ text: "Where?", schema: z.object({ size: z.enum(["S", "L"]), email: z.email().optional() }) }),
    await ctx.question({ text: "Which?", schema: z.array(z.int()) }),
  ];
  const { ada } = await servedWithAuth({ agents: { main } });
  const fill = vi.fn<Fill>(() => ({ action: "accept", content: { size: "L" } }));
  const { call } = await overHttp(2026, ada, fill);
  const { question } = await call({ input: "x" });
  const properties = { size: { type: "string", enum: ["S", "L"] }, email: { type: "string" } };
  expect(fill.mock.calls.map(([form]) => form.requestedSchema)).toEqual([
    { type: "object", properties, required: ["size"] },
  ]);
  expect(JSON.parse((await call({ input: "x", ...answer(question, "[1, 2]") })).text!)).toEqual([
    { size: "L" },
    [1, 2],
  ]);
});

test("a run with more questions than a client takes in one call still reaches its end", async () => {
  const main = async (_: unknown, ctx: Context) => {
    let sum = 0;
    for (let n = 0; n < 12; n++) sum += await ctx.question({ text: `Item ${n}?`, schema: z.int() });
    return sum;
  };
  const { ada } = await servedWithAuth({ agents: { main } });
  const { call } = await overHttp(2026, ada, () => accept(1));
  const { question } = await call({ input: "x" });
  expect(await call({ input: "x", ...answer(question, 1) })).toMatchObject({ text: "12" });
});
