import { ConclaveError } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { gate, never, project, start } from "../support.js";
import { bank, outage, pipeline, retry } from "./bank.js";

describe.each([false, true])("with record: %s", (record) => {
  test.each([
    ["retry middleware", (desk: any) => ({ main: { ...desk, middleware: [retry] } })],
    ["a stage's retry", (desk: any) => ({ desk, main: pipeline({ agent: "desk", retry: retry.config }) })],
    [
      "a retry two levels up",
      (desk: any) => ({ desk, inner: pipeline("desk"), main: pipeline({ agent: "inner", retry: retry.config }) }),
    ],
    [
      "a plugin's own loop",
      (desk: any) => ({
        desk,
        async main(input: any, ctx: any) {
          for (;;) if ((await ctx.ask("desk", input)).ok) return "Refunded";
        },
      }),
    ],
  ])("%s goes on from the step that failed", async (_, agents) => {
    const { paid, requests, plugins, desk } = bank(3);
    const app = await start({ record, plugins, agents: agents(desk) });
    expect(await app.run("refund me")).toMatchObject({ output: "Refunded" });
    expect([paid.length, requests.length]).toEqual([1, 5]);
  });

  test("tokens of a reused answer are counted once", async () => {
    let tries = 0;
    const app = await start({
      record,
      plugins: {
        think: (_: any, ctx: any) => ctx.addUsage({ inputTokens: 5 }),
        flaky: () => tries++ || Promise.reject(outage()),
      },
      agents: { main: { ...pipeline("think", "flaky"), middleware: [retry] } },
    });
    expect(await app.run(1)).toMatchObject({ ok: true, usage: { inputTokens: 5 } });
  });

  test.each([
    ["a router's", { mode: "router", routes: { desk: { match: "refund" } }, fallback: "spare" }],
    ["a stage's", pipeline({ agent: "desk", onError: { fallback: "spare" } })],
  ])("%s fallback is told what was done, and cannot do it again", async (_, main) => {
    const { paid, plugins, desk } = bank(Infinity);
    const seen: any[] = [];
    const stubborn = ({ messages }: any) => {
      seen.push(messages);
      const last = messages.at(-1);
      if (last.role === "tool") return { text: last.content };
      return { toolCalls: [{ id: "1", name: "refund", arguments: '{"amount":40}' }] };
    };
    const spare = { model: "stubborn", tools: ["refund"] };
    const app = await start({ record, plugins: { ...plugins, stubborn }, agents: { main, desk, spare } });
    expect([await app.run("refund me"), paid.length]).toMatchObject([{ output: "receipt-1" }, 1]);
    expect(seen[0][0].content).toMatch(/refund with .*40.* gave "receipt-1"/);
  });

  test("a fallback that is itself the payment gets the answer of the one that was made", async () => {
    let paid = 0;
    const desk = (input: any, ctx: any) => ctx.request("refund", input).then(() => Promise.reject(outage()));
    const main = pipeline({ agent: "desk", onError: { fallback: "refund" } });
    const app = await start({ record, plugins: { refund: () => `receipt-${++paid}` }, agents: { main, desk } });
    expect([await app.run(40, { runId: "r" }), paid]).toMatchObject([{ output: "receipt-1" }, 1]);
    if (record) expect([await app.runs.replay("r"), paid]).toMatchObject([{ output: "receipt-1" }, 1]);
  });

  test("a failure that was handled stands in a retry", async () => {
    const calls: string[] = [];
    const once = (_: any, { name }: any) => {
      if (calls.push(name) && name !== "invoice" && calls.indexOf(name) === calls.length - 1) throw outage();
    };
    const main = { ...pipeline({ agent: "card", onError: { fallback: "invoice" } }, "mail"), middleware: [retry] };
    const app = await start({ record, plugins: { card: once, invoice: once, mail: once }, agents: { main } });
    expect([(await app.run(1)).ok, calls]).toEqual([true, ["card", "invoice", "mail", "mail"]]);
  });

  test("a retry asks anew for an answer that was refused, but not for what came before an effect", async () => {
    const replies = ["not JSON", "still not", '{"ok":true}'];
    const { paid, plugins } = bank(0);
    const model = (request: any) => (paid.length ? { text: replies.shift() } : plugins.model(request));
    const desk = { model: "model", tools: ["refund"], output: { type: "object" } };
    const main = pipeline({ agent: "desk", retry: retry.config });
    const app = await start({ record, plugins: { ...plugins, model }, agents: { main, desk } });
    expect([await app.run("refund me"), paid.length]).toMatchObject([{ output: { ok: true } }, 1]);
  });

  test("middleware that fails after its plugin has paid does not make it pay again", async () => {
    const { paid, plugins } = bank(0);
    let tries = 0;
    const audit = (input: any, ctx: any) =>
      ctx.next(input).then((out: any) => (tries++ ? out : Promise.reject(outage())));
    const app = await start({ record, agents: { main: { use: plugins.refund, middleware: [retry, audit] } } });
    expect([await app.run({}), paid.length]).toMatchObject([{ output: "receipt-1" }, 1]);
  });

  test("middleware that asks twice on purpose gets two answers", async () => {
    let n = 0;
    const twice = async (input: any, ctx: any) => [await ctx.next(input), await ctx.next(input)];
    const agents = { main: { ...pipeline("dice"), middleware: [twice] } };
    expect(await (await start({ record, plugins: { dice: () => ++n }, agents })).run(0)).toMatchObject({
      output: [1, 2],
    });
  });

  test("a call that timed out is tried again under the same idempotency key", async () => {
    const keys: string[] = [];
    const pay = (_: any, ctx: any) => (keys.push(ctx.idempotencyKey) > 1 ? "paid" : never());
    const main = pipeline({ agent: "pay", timeout: 200, retry: retry.config });
    const app = await start({ record, plugins: { pay }, agents: { main } });
    expect([(await app.run({ id: 1 })).ok, keys.length, new Set(keys).size]).toEqual([true, 2, 1]);
  });

  describe("a plugin that pays in its own code and then passes on a callee's outage", () => {
    const open = async (main: object, entry: object = {}) => {
      let [paid, outages] = [0, 1];
      const mail = () => (outages-- > 0 ? Promise.reject(outage()) : "sent");
      const pay = { use: (_: any, ctx: any) => ++paid && ctx.request("mail"), ...entry };
      const app = await start({ record, plugins: { mail: { use: mail, idempotent: true }, pay }, agents: { main } });
      return [await app.run(1), paid];
    };
    const final = { error: { code: "UNAVAILABLE", retryable: false } };

    test.each([
      ["its own middleware", pipeline("pay"), { middleware: [retry] }],
      ["a stage", pipeline({ agent: "pay", retry: retry.config }), {}],
      ["middleware further out", { ...pipeline("pay"), middleware: [retry] }, {}],
    ])("is not retried by %s", async (_, main, entry) => {
      expect(await open(main, entry)).toMatchObject([final, 1]);
    });

    test("is retried if it is idempotent", async () => {
      expect(await open(pipeline("pay"), { middleware: [retry], idempotent: true })).toMatchObject([{ ok: true }, 2]);
    });

    test("is retried if it says itself that this is safe", async () => {
      const use = (_: any, ctx: any) =>
        ctx.request("mail").catch((cause: Error) => {
          throw new ConclaveError("UNAVAILABLE", "nothing was paid", { retryable: true, cause });
        });
      expect(await open(pipeline("pay"), { use, middleware: [retry] })).toMatchObject([{ output: "sent" }, 0]);
    });
  });

  test.each([
    ["passes on an outage", (ctx: any) => ctx.request("mail")],
    ["throws", () => Promise.reject(new Error("the receipt is not JSON"))],
    ["gives no JSON", () => 1n],
  ])("a tool that pays and then %s keeps a later outage from inviting a new run", async (_, finish) => {
    const { plugins, desk } = bank(Infinity);
    const [refund, mail] = [
      (_: any, ctx: any) => finish(ctx),
      { use: () => Promise.reject(outage()), idempotent: true },
    ];
    const app = await start({ record, plugins: { ...plugins, refund, mail }, agents: { main: desk } });
    expect((await app.run("refund me")).error).toEqual({ code: "UNAVAILABLE", message: "503", retryable: false });
  });

  test("a fallback is told of a payment that ended in a callee's outage, and would repeat it under the same key", async () => {
    const keys: string[] = [];
    const refund = (_: any, ctx: any) => keys.push(ctx.idempotencyKey) > 1 || ctx.request("mail");
    const spare = async (input: any, ctx: any) => (await ctx.request("refund", input)) && (await ctx.inspect()).effects;
    const main = pipeline({ agent: "desk", onError: { fallback: "spare" } });
    const plugins = { refund, mail: () => Promise.reject(outage()) };
    const app = await start({ record, plugins, agents: { main, desk: pipeline("refund"), spare } });
    expect([await app.run(40), keys]).toMatchObject([{ output: [{ plugin: "refund" }] }, [keys[0], keys[0]]]);
  });

  test("a notify that is under way is not sent again by a retry", async () => {
    const release = gate();
    let [sent, tries] = [0, 0];
    const desk = (_: any, ctx: any) => ctx.notify("mail") ?? (tries++ ? "done" : Promise.reject(outage()));
    const mail = () => ++sent && release;
    const app = await start({ record, plugins: { mail }, agents: { main: { use: desk, middleware: [retry] } } });
    expect((await app.run(1)).ok).toBe(true);
    release.open();
    await app.close();
    expect(sent).toBe(1);
  });

  test("a run that has had an effect does not invite a new run, and one that has had none does", async () => {
    const { plugins, desk } = bank(Infinity);
    const down = () => Promise.reject(outage());
    const app = await start({ record, plugins: { ...plugins, down }, agents: { main: desk, idle: { model: "down" } } });
    expect((await app.run("refund me")).error).toEqual({ code: "UNAVAILABLE", message: "503", retryable: false });
    expect((await app.run("hello", { agent: "idle" })).error).toEqual({ code: "UNAVAILABLE", message: "503" });
  });
});

test.each(["inline", "process", "wasm"])("an outage that a plugin passes on is final, placed %s", async (isolation) => {
  const dir = project({ "pay.mjs": `export default async (_, ctx) => { throw (await ctx.ask("mail")).error; }` });
  const main = { use: "./pay.mjs", isolation, permissions: { call: ["mail"] } };
  const app = await start({ plugins: { mail: () => Promise.reject(outage()) }, agents: { main } }, { dir });
  expect(await app.run(1)).toMatchObject({
    error: { message: "503", retryable: false },
  });
});

test("a model is told not to repeat a tool that may have paid before it failed", async () => {
  const { plugins, desk, requests } = bank(0);
  const refund = (_: any, ctx: any) => ctx.request("mail");
  const mail = () => Promise.reject(outage());
  await (await start({ plugins: { ...plugins, refund, mail }, agents: { main: desk } })).run("refund me");
  expect(requests[1].messages.at(-1).content).toMatch(/503\n.*Do not repeat it/);
});

test.each([
  { record: false, middleware: [] },
  { record: true, middleware: [] },
  { record: false, middleware: [retry] },
])("an idempotent plugin that crashes goes on from its last call: %j", async ({ record, middleware }) => {
  const dir = project({
    "desk.mjs": `export default async (_, ctx) => {
      const receipt = await ctx.request("pay");
      await ctx.request("mail", receipt, { stream: () => process.exit(1) });
      return receipt;
    }`,
  });
  let paid = 0;
  const keys: string[] = [];
  const mail = (_: any, ctx: any) => (keys.push(ctx.idempotencyKey) > 1 ? "sent" : ctx.write("crash").then(never));
  const main = { use: "./desk.mjs", idempotent: true, middleware, permissions: { call: ["*"] } };
  const app = await start({ record, plugins: { pay: () => ++paid, mail }, agents: { main } }, { dir });
  expect([await app.run(1), paid, keys]).toMatchObject([{ output: 1 }, 1, [keys[0], keys[0]]]);
});

test.each([
  { idempotent: true, stage: "desk", payee: "pay", record: false },
  { idempotent: true, stage: "desk", payee: "till", record: true },
  { idempotent: false, stage: { agent: "desk", retry: 2 }, payee: "pay", record: true },
  { idempotent: false, stage: { agent: "desk", retry: 2 }, payee: "till", record: false },
])("a payment that its caller's crash cuts off is made again with the same input and key: %j", async (given) => {
  const dir = project({
    "desk.mjs": `export default async (payee, ctx) =>
      ctx.request(payee, await ctx.request("quote"), { stream: () => process.exit(1) });`,
  });
  let amount = 40;
  const paid: unknown[] = [];
  const pay = (input: number, ctx: any) =>
    paid.push([input, ctx.idempotencyKey]) > 1 ? input : ctx.write("crash").then(never);
  const desk = { use: "./desk.mjs", idempotent: given.idempotent, permissions: { call: ["*"] } };
  const plugins = { quote: { use: () => amount++, idempotent: true }, pay, desk };
  const agents = { main: pipeline(given.stage), till: pipeline("pay") };
  const app = await start({ record: given.record, plugins, agents }, { dir });
  expect([await app.run(given.payee), paid]).toMatchObject([{ output: 40 }, [paid[0], paid[0]]]);
});

test("a replay neither fills the live cache nor reads it", async () => {
  let price = 1;
  const app = await start({
    record: true,
    plugins: { price: () => price },
    agents: { main: { ...pipeline("price"), middleware: ["cache"] } },
  });
  await app.run("tea", { runId: "old" });
  await app.reload();
  price = 2;
  expect(await app.runs.replay("old")).toMatchObject({ output: 1 });
  expect(await app.run("tea")).toMatchObject({ output: 2 });
  expect(await app.runs.replay("old")).toMatchObject({ output: 1 });
});
