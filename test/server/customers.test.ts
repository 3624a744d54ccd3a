// What an impatient customer does must not pay twice, or hide a payment from the staff.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "conclave-agents";
import type { ServeOptions } from "conclave-agents/server";
import { describe, expect, test } from "vitest";
import { gate, project, until } from "../support.js";
import { servedWithAuth } from "./identities.js";

/**
 * Two servers on one store, whose agent counts its calls and answers once `release` opens. It first asks the
 * `questions`.
 */
async function twoServers(entry = {}, questions: string[] = [], options: ServeOptions = {}) {
  const [paid, release] = [[] as unknown[], gate()];
  const use = async (input: unknown, ctx: Context) => {
    for (const text of questions) await ctx.question({ text, schema: { type: "boolean" } });
    const number = paid.push(input);
    await release;
    return `payment ${number}`;
  };
  const store = { use: "sqlite", config: { path: join(project({}), "store.db") } };
  const open = () => servedWithAuth({ store, agents: { main: { use, ...entry } } }, {}, options);
  return { first: await open(), second: await open(), paid, release };
}

type Server = Awaited<ReturnType<typeof servedWithAuth>>;

/** Sends a request, and resolves once the server has given it a run. */
async function begin(customer: Server["ada"], request: object) {
  const tab = new AbortController();
  const response = await customer.send("/v1/runs", { ...request, mode: "stream" }, {}, tab.signal);
  const text = response.text().catch(() => "");
  return { text, runId: response.headers.get("x-run-id"), leave: () => tab.abort() };
}

describe.each([
  ["one server", "first"],
  ["two servers", "second"],
] as const)("a double click that reaches %s", (_, again) => {
  test.each([{}, { conversation: "c" }])("makes one run (%o)", async (more) => {
    const servers = await twoServers();
    const { first, paid, release } = servers;
    const request = { input: "refund me", ...more };
    const clicked = first.ada.call("/v1/runs", request);
    await until(() => paid.length);
    const clickedAgain = await begin(servers[again].ada, request);
    release.open();
    expect((await clicked).body.output).toBe("payment 1");
    expect(await clickedAgain.text).toContain('"output":"payment 1"');
    expect((await first.ada.call("/v1/runs", request)).body.output).toBe("payment 2");
  });

  test("on an answer does not answer the next question too", async () => {
    const [confirmed, release] = [gate(), gate()];
    const use = async (_: unknown, ctx: Context) => {
      await ctx.question({ text: "Refund?", schema: { type: "boolean" } });
      confirmed.open();
      await release;
      return ctx.question({ text: "Close your account?", schema: { type: "boolean" } });
    };
    const servers = await twoServers({ use });
    const { ada } = servers.first;
    await ada.call("/v1/runs", { input: "refund me", conversation: "c" });
    const yes = { input: "yes", conversation: "c" };
    const clicked = await begin(ada, yes);
    await confirmed;
    const clickedAgain = begin(servers[again].ada, yes);
    await Promise.race([clickedAgain, sleep(300)]);
    release.open();
    for (const { text } of [clicked, await clickedAgain]) expect(await text).toContain("Close your account?");
    expect((await ada.call("/v1/runs", yes)).body.output).toBe(true);
  });

  test("makes one run while that waits for its turn", async () => {
    const servers = await twoServers();
    const { first, paid, release } = servers;
    const ahead = await begin(first.ada, { input: "hello", conversation: "c" });
    await until(() => paid.length);
    const request = { input: "refund me", conversation: "c" };
    const clicks = [await begin(first.ada, request), await begin(servers[again].ada, request)];
    release.open();
    await ahead.text;
    for (const { text } of clicks) expect(await text).toContain('"output":"payment 2"');
    expect(paid).toEqual(["hello", "refund me"]);
  });
});

describe.each(["first", "second"] as const)("a double click on two servers, stopped at the %s", (where) => {
  const requests = [{}, { conversation: "c" }, { conversation: "c", runId: "key" }];

  async function clickedTwice(more: object) {
    const servers = await twoServers();
    const request = { input: "refund me", ...more };
    const clicked = await begin(servers.first.ada, request);
    await until(() => servers.paid.length);
    const clickedAgain = await begin(servers.second.ada, request);
    // The second click has read the run once a later read has ended.
    await servers.second.ada.call(`/v1/runs/${clicked.runId}`);
    const expectStopped = async () => {
      servers.release.open();
      for (const { text } of [clicked, clickedAgain]) expect(await text).toContain('"code":"CANCELLED"');
      expect(servers.paid).toHaveLength(1);
    };
    return { ...servers[where], runId: clicked.runId, expectStopped };
  }

  test.each(requests.flatMap((more) => (["ada", "sam"] as const).map((who) => [who, more] as const)))(
    "stays cancelled by %s (%o)",
    async (who, more) => {
      const server = await clickedTwice(more);
      expect((await server[who].call(`/v1/runs/${server.runId}/cancel`, {})).status).toBe(200);
      await server.expectStopped();
    },
  );

  test("does not bring a deleted conversation back", async () => {
    const { ada, expectStopped } = await clickedTwice({ conversation: "c" });
    expect((await ada.delete("/v1/conversations/c")).ok).toBe(true);
    await expectStopped();
    expect((await ada.call("/v1/runs")).body.runs).toEqual([]);
  });
});

describe("after a dropped connection", () => {
  const yes = { input: "yes", conversation: "c" };

  test("a run that a repeat waits for on another server is not cut off", async () => {
    const { first, second, paid, release } = await twoServers({}, [], { reconnect: 20 });
    const dropped = await begin(first.ada, { input: "refund me" });
    await until(() => paid.length);
    const repeat = await begin(second.ada, { input: "refund me" });
    dropped.leave();
    await sleep(500);
    release.open();
    expect(await repeat.text).toContain('"output":"payment 1"');
  });

  test("a repeat on another server finds a run that waits for its turn", async () => {
    const { first, second, paid, release } = await twoServers();
    await begin(first.ada, { input: "hello", conversation: "c" });
    await until(() => paid.length);
    const dropped = await begin(first.ada, yes);
    dropped.leave();
    await until(async () => JSON.stringify(await (await first.app.store()).list(["requests"])).includes('"left"'));
    const repeat = await begin(second.ada, yes);
    release.open();
    expect(repeat.runId).toBe(dropped.runId);
    expect(await repeat.text).toContain('"output":"payment 2"');
  });

  test("a run goes on from an answer to its question", async () => {
    const { first, paid, release } = await twoServers({}, ["Sure?"], { reconnect: 20 });
    const { runId } = (await first.ada.call("/v1/runs", { input: "refund me", conversation: "c" })).body;
    const answer = await begin(first.ada, yes);
    await until(() => paid.length);
    answer.leave();
    await sleep(300);
    release.open();
    await until(async () => (await first.app.runs.get(runId)).status !== "running");
    expect((await first.app.runs.get(runId)).result).toMatchObject({ output: "payment 1" });
  });

  test("the same words are a new message once another server has given the answer", async () => {
    const { first, second, paid, release } = await twoServers();
    const dropped = await begin(first.ada, yes);
    await until(() => paid.length);
    dropped.leave();
    const repeat = await begin(second.ada, yes);
    release.open();
    expect(await repeat.text).toContain('"output":"payment 1"');
    await until(async () => (await (await first.app.store()).list(["requests"])).length === 0);
    expect((await first.ada.call("/v1/runs", yes)).body.output).toBe("payment 2");
  });
});

describe.each(["first", "second"] as const)("cancelling an answer by its own id at the %s server", (where) => {
  async function answered(entry: { approval?: true }) {
    const servers = await twoServers(entry, ["Sure?"]);
    const { ada, sam } = servers.first;
    const { runId } = (await ada.call("/v1/runs", { input: "refund me", conversation: "c" })).body;
    if (entry.approval) await sam.call(`/v1/runs/${runId}/approve`, {});
    const answer = await begin(ada, { input: "yes", conversation: "c" });
    await until(() => servers.paid.length);
    const { status } = await servers[where].ada.call(`/v1/runs/${answer.runId}/cancel`, {});
    servers.release.open();
    return { status, text: await answer.text };
  }

  test("stops the run that asked", async () => {
    expect(await answered({})).toEqual({ status: 200, text: expect.stringContaining('"code":"CANCELLED"') });
  });

  test("does not cut off an approved call", async () => {
    expect(await answered({ approval: true })).toEqual({ status: 409, text: expect.stringContaining("payment 1") });
  });
});

test("the same words at once are separate runs if they come from other customers, from staff or with keys", async () => {
  const { first, paid, release } = await twoServers();
  const { ada, bob, sam, operator } = first;
  const request = { input: "refund me" };
  const calls = [
    ...[ada, bob, sam, sam, operator, operator].map((caller) => caller.call("/v1/runs", request)),
    ...["a", "b"].map((runId) => ada.call("/v1/runs", { ...request, runId })),
  ];
  await until(() => paid.length === calls.length);
  release.open();
  expect(new Set((await Promise.all(calls)).map(({ body }) => body.output)).size).toBe(calls.length);
});

describe("a run that needs approval", () => {
  async function approved() {
    const servers = await twoServers({ approval: true });
    const { runId } = (await servers.first.ada.call("/v1/runs", { input: "refund me" })).body;
    const approval = servers.first.sam.call(`/v1/runs/${runId}/approve`, {});
    await until(() => servers.paid.length);
    return { ...servers, approval, cancel: `/v1/runs/${runId}/cancel` };
  }

  test("cannot be cancelled by its customer while the approved call is made", async () => {
    const { first, second, release, approval, cancel } = await approved();
    for (const { ada } of [first, second]) expect((await ada.call(cancel, {})).status).toBe(409);
    release.open();
    expect((await approval).body.output).toBe("payment 1");
  });

  test("cannot be cancelled by its customer after a shutdown has cut that call off", async () => {
    const { first, second, release, approval, cancel } = await approved();
    await first.server.close();
    await approval;
    expect((await second.ada.call(cancel, {})).status).toBe(409);
    release.open();
  });

  test("can be cancelled by staff while that call is made", async () => {
    const { first, approval, cancel } = await approved();
    expect((await first.sam.call(cancel, {})).body.status).toBe("cancelled");
    expect((await approval).body.error.code).toBe("CANCELLED");
  });

  test("can be cancelled by its customer while it waits", async () => {
    const { ada } = (await twoServers({ approval: true })).first;
    const { runId } = (await ada.call("/v1/runs", { input: "refund me" })).body;
    expect((await ada.call(`/v1/runs/${runId}/cancel`, {})).body.status).toBe("cancelled");
  });
});
