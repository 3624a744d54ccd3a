import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { serve } from "conclave-agents/server";
import { describe, expect, onTestFinished, test } from "vitest";
import { gate, project, start, until, writeFiles } from "../support.js";
import { client } from "./support.js";

const PAY = `export default async (input, ctx) => {
  const response = await fetch(ctx.config.url, { headers: { key: ctx.idempotencyKey }, signal: ctx.signal });
  return response.text();
}`;

/** Two servers on one store. Their ledger pays once for each key, and holds its answers until `release` opens. */
async function twoServers(entry = "") {
  const [paid, release] = [new Set<unknown>(), gate()];
  const ledger = createServer(async ({ headers }, response) => {
    paid.add(headers.key);
    await release;
    response.end("paid");
  });
  await new Promise<void>((resolve) => ledger.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void ledger.close().closeAllConnections());
  const host = `127.0.0.1:${(ledger.address() as AddressInfo).port}`;
  const configWith = (timeout: string) => `
    store: sqlite
    drain: 50ms
    agents:
      main: { mode: pipeline, stages: [pay] }
      pay:
        use: ./pay.mjs
        timeout: ${timeout}
        config: { url: "http://${host}" }
        permissions: { network: ["${host}"] }
        ${entry}`;
  const dir = project({ "conclave.yaml": configWith("20s"), "pay.mjs": PAY });
  const open = async () => {
    const app = await start(join(dir, "conclave.yaml"));
    const server = await serve(app, { port: 0 });
    onTestFinished(() => server.close());
    return { app, server, ...client(server.url) };
  };
  const [first, second] = [await open(), await open()];
  const cutOff = {
    shutdown: () => first.server.close(),
    reload() {
      writeFiles(dir, { "conclave.yaml": configWith("21s") });
      return first.app.reload();
    },
  };
  return { dir, first, second, paid, release, cutOff };
}

describe.each(["shutdown", "reload"] as const)("after a %s has cut a payment off", (how) => {
  test("a request that is sent again without a key continues its run", async () => {
    const { first, second, paid, release, cutOff } = await twoServers();
    const request = { input: "refund me", user: "ann" };
    const asked = first.call("/v1/runs", request);
    await until(() => paid.size);
    await cutOff[how]();
    const { runId, error } = (await asked).body;
    expect(error.code).toBe("CANCELLED");
    release.open();
    expect((await second.call("/v1/runs", request)).body).toMatchObject({ runId, output: "paid" });
    expect(paid.size).toBe(1);
  });

  test("the approver is told that the run will continue", async () => {
    const { first, second, paid, release, cutOff } = await twoServers("approval: true");
    const { runId } = (await first.call("/v1/runs", { input: "refund me" })).body;
    const approved = first.call(`/v1/runs/${runId}/approve`, {});
    await until(() => paid.size);
    await cutOff[how]();
    expect((await approved).body.error.message).toContain("the run will continue");
    release.open();
    await until(async () => (await second.call(`/v1/runs/${runId}`)).body.status === "done");
    expect(paid.size).toBe(1);
  });
});

test("if a deploy keeps a run from continuing, no repeat pays again, and staff can finish it", async () => {
  const { dir, first, second, paid, release, cutOff } = await twoServers();
  const request = { input: "refund me", user: "ann" };
  const asked = first.call("/v1/runs", request);
  await until(() => paid.size);
  await cutOff.shutdown();
  const { runId } = (await asked).body;
  writeFiles(dir, { "pay.mjs": PAY.replace("response.text()", "'new: ' + (await response.text())") });
  await second.app.reload();
  release.open();
  for (const _ of [1, 2]) {
    expect((await second.call("/v1/runs", request)).body).toMatchObject({ runId, error: { code: "CONFLICT" } });
  }
  await second.call(`/v1/runs/${runId}/resume`, { force: true });
  expect((await second.call("/v1/runs", request)).body).toMatchObject({ runId, output: "new: paid" });
  expect(paid.size).toBe(1);
});

test("a request that is sent again after its run was cancelled on purpose starts a new run", async () => {
  const { first, paid, release } = await twoServers();
  const request = { input: "refund me", user: "ann" };
  const asked = first.call("/v1/runs", request);
  await until(() => paid.size);
  const [{ id }] = (await first.app.runs.list()).runs as [any];
  await first.app.runs.cancel(id);
  expect((await asked).body.error.code).toBe("CANCELLED");
  release.open();
  expect((await first.call("/v1/runs", request)).body.output).toBe("paid");
  expect(paid.size).toBe(2);
});
