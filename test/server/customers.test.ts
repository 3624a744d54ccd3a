// What an impatient customer does must not pay twice, or hide a payment from the staff.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gate, project, until } from "../support.js";
import { servedWithAuth } from "./identities.js";

/** Two servers on one store, whose agent counts its calls and answers once `release` opens. */
async function twoServers(entry = {}) {
  const [paid, release] = [[] as unknown[], gate()];
  const use = async (input: unknown) => {
    const number = paid.push(input);
    await release;
    return `payment ${number}`;
  };
  const store = { use: "sqlite", config: { path: join(project({}), "store.db") } };
  const open = () => servedWithAuth({ store, agents: { main: { use, ...entry } } });
  return { first: await open(), second: await open(), paid, release };
}

type Server = Awaited<ReturnType<typeof servedWithAuth>>;

/** Sends a request, and resolves once the server has given it a run. */
async function begin(customer: Server["ada"], request: object) {
  const response = await customer.send("/v1/runs", { ...request, mode: "stream" });
  return { text: response.text() };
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

  test("can then still be cancelled by staff", async () => {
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
