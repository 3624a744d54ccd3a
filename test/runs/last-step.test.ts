import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { project, start, until } from "../support.js";

const router = { mode: "router", routes: { billing: { match: "." }, other: {} } };
const forwarder = (execute: unknown) => ({ use: { coordinator: { forwards: true }, execute } });

/** An app whose store takes a while over each put. `log` lists the desks' calls, and the writes as they end. */
async function watched(main: object, plugins = {}) {
  const log: string[] = [];
  const billing = (input: any, ctx: any) => {
    log.push("billing");
    if (input === "pass") ctx.setDetails({ handoff: "other" });
    if (ctx.streaming) ctx.write("one moment");
    return typeof input === "string" ? `paid: ${input}` : { paid: input };
  };
  const other = () => log.push("other") && "taken over";
  const app = await start(
    { store: "sqlite", plugins: { billing, other, ...plugins }, agents: { main } },
    { dir: project() },
  );
  const store = await app.store();
  const put = store.put.bind(store);
  const faults = { end: false, steps: 0 };
  store.put = async (space, key, value: any, options) => {
    const what = space.at(-1) === "steps" ? `step of ${value.path.at(-1)}` : space[0] === "runs" && value.status;
    const isCut = what === "done" ? faults.end : space.at(-1) === "steps" && faults.steps-- > 0;
    if (isCut) throw new Error("the connection was cut");
    await sleep(5);
    const revision = await put(space, key, value, options);
    if (what) log.push(what);
    return revision;
  };
  return Object.assign(app, { seen: log, faults });
}

test.each([["refund me"], [{ text: "refund me", order: 7 }], ["long ".repeat(20_000)]])(
  "a routed run's record holds its one step, which a trace and a replay find (%#)",
  async (input) => {
    const app = await watched(router);
    const { runId, output } = await app.run(input);
    expect(app.seen).toEqual(["running", "billing", "done"]);
    expect((await app.runs.trace(runId)).children).toMatchObject([{ plugin: "billing", input, output }]);
    expect(await app.runs.replay(runId)).toMatchObject({ ok: true, output });
    expect(app.seen).toHaveLength(3);
    expect(await app.runs.get(runId)).not.toHaveProperty("lastStep");
    expect((await app.runs.list()).runs[0]).not.toHaveProperty("lastStep");
  },
);

test("the desk after a handoff begins only once the first desk's answer is stored", async () => {
  const app = await watched(router);
  const { runId } = await app.run("pass");
  expect(app.seen).toEqual(["running", "billing", "step of billing", "other", "done"]);
  expect((await app.runs.trace(runId)).children).toMatchObject([{ plugin: "billing" }, { output: "taken over" }]);
  expect(await app.runs.replay(runId)).toMatchObject({ output: "taken over" });
});

test("a subscriber hears the reply only once it is stored", async () => {
  const audit = { setup: (ctx: any) => ctx.on("reply.ready", () => app.seen.push("heard")), execute: () => null };
  const app: any = await watched(router, {
    audit: { use: audit, warm: true, permissions: { events: ["reply.ready"] } },
  });
  await app.run("refund me");
  await until(() => app.seen.includes("heard"));
  expect(app.seen.slice(0, 3)).toEqual(["running", "billing", "step of billing"]);
});

test("a router streams an answer only once it is stored", async () => {
  const app = await watched(router);
  await app.run("pass", { onChunk: ({ text }: any) => void (text === "taken over" && app.seen.push("heard")) });
  expect(app.seen.slice(3)).toEqual(["other", "step of other", "heard", "done"]);
});

test("middleware round a router sees the answer only once it is stored", async () => {
  const audit = async (input: unknown, ctx: any) => {
    const output = await ctx.next(input);
    app.seen.push("heard");
    return output;
  };
  const app: any = await watched({ ...router, middleware: ["audit"] }, { audit });
  await app.run("refund me");
  expect(app.seen).toEqual(["running", "billing", "step of billing", "heard", "done"]);
});

test("if a run's end cannot be stored, its desk's answer still is, and a resume does not pay again", async () => {
  const app = await watched(router);
  app.faults.end = true;
  const { runId, ok } = await app.run("refund me");
  expect(ok).toBe(false);
  app.faults.end = false;
  expect(await app.runs.resume(runId)).toMatchObject({ output: "paid: refund me" });
  expect(app.seen).toEqual(["running", "billing", "step of billing", "running", "done"]);
});

test("a forwarder that changes the answer leaves the record with the answer as it came", async () => {
  const app = await watched(
    forwarder(async (input: unknown, ctx: any) => Object.assign(await ctx.request("billing", input), { seen: true })),
  );
  const { runId, output } = await app.run([1]);
  expect(output).toEqual({ paid: [1], seen: true });
  expect(app.seen).toEqual(["running", "billing", "step of billing", "done"]);
  expect((await app.runs.trace(runId)).children[0].output).toEqual({ paid: [1] });
});

test("a run whose forwarder has answered stays done if its step is then lost, so a repeat does not pay again", async () => {
  const app = await watched(forwarder(async (input: unknown, ctx: any) => `${await ctx.request("billing", input)}!`));
  app.faults.steps = 2;
  expect(await app.run("refund me", { runId: "r" })).toMatchObject({ output: "paid: refund me!" });
  expect(app.seen).toEqual(["running", "billing", "done"]);
  expect(await app.run("refund me", { runId: "r" })).toMatchObject({ output: "paid: refund me!" });
  expect(app.seen.filter((what) => what === "billing")).toHaveLength(1);
});

test("a step is stored while its forwarder goes on with work of its own", async () => {
  const app: any = await watched(
    forwarder(async (input: unknown, ctx: any) => {
      const output = await ctx.request("billing", input);
      await until(() => app.seen.includes("step of billing"));
      return output;
    }),
  );
  expect(await app.run("refund me")).toMatchObject({ output: "paid: refund me" });
});

test("a forwarder that fails after its desk has paid does not pay again when it is resumed", async () => {
  const app = await watched(
    forwarder(async (input: unknown, ctx: any) => {
      const output = await ctx.request("billing", input);
      if (!ctx.resuming) throw new Error("a bug");
      return output;
    }),
  );
  const { runId } = await app.run("refund me");
  expect(await app.runs.resume(runId)).toMatchObject({ output: "paid: refund me" });
  expect(app.seen).toEqual(["running", "billing", "step of billing", "failed", "running", "done"]);
});

test("a queued run is not tried again if its forwarder fails before it learns that a step was lost", async () => {
  const app = await watched(
    forwarder(async (input: unknown, ctx: any) => {
      const output = await ctx.request("billing", input);
      if (!ctx.resuming) throw Object.assign(new Error("busy"), { code: "UNAVAILABLE", retryable: true });
      return output;
    }),
  );
  app.faults.steps = 2;
  const result = await (await app.runs.submit("refund me", { runId: "queued" })).result;
  expect(app.seen.filter((what) => what === "billing")).toHaveLength(1);
  expect(result).toMatchObject({ error: { message: expect.stringContaining('could not record "billing"') } });
});
