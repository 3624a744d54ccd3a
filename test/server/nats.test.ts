import { join } from "node:path";
import { serve } from "conclave-agents/server";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type NatsServer, startNats } from "../nats/server.js";
import { deployment, startWorker, step } from "../nats/support.js";
import { start, until } from "../support.js";
import { AUTH, bearer, sign } from "./identities.js";
import { client } from "./support.js";
import { collector, outline, registerSdk } from "./tracing.js";

let nats: NatsServer;
beforeAll(async () => {
  nats = await startNats();
});
afterAll(() => nats.stop());

async function front(team: ReturnType<typeof deployment>) {
  const server = await serve(await team.front(), { port: 0 });
  onTestFinished(() => server.close());
  return client(server.url);
}

test("the SDK receives one trace from a run that crosses NATS and a sandbox", async () => {
  const spans = registerSdk();
  const team = deployment(
    {
      nats: nats.fresh(),
      plugins: { lookup: { use: "./pid.mjs", isolation: "inline", group: "desk" } },
      agents: {
        main: { mode: "pipeline", stages: ["boxed"] },
        boxed: {
          use: "./boxed.mjs",
          isolation: "process",
          group: "back",
          permissions: { call: ["lookup"], network: true },
        },
      },
    },
    {
      "boxed.mjs": 'export default async (_, ctx) => [process.pid, await ctx.request("lookup")];',
      "pid.mjs": "export default () => process.pid;",
    },
  );
  // The workers are in this process so that one SDK hears them all. Only NATS joins them.
  for (const group of ["back", "desk"]) await start(join(team.dir, "conclave.yaml"), { groups: [group] });
  const { output } = (await (await front(team)).call("/v1/runs", { input: 1 })).body;
  expect(output.map((pid: number) => pid === process.pid)).toEqual([false, true]);
  expect(outline(spans())).toEqual([
    ["invoke_agent main", ["invoke_agent boxed", ["serve boxed", ["execute_tool lookup", ["serve lookup"]]]]],
  ]);
  expect(new Set(spans().map((span) => span.spanContext().traceId)).size).toBe(1);
});

test("a queued run waits for a worker, which is then listed", async () => {
  const team = deployment({ nats: nats.fresh(), agents: { main: step({ group: "back" }) } });
  const { call } = await front(team);
  expect((await call("/v1/runs", { input: {}, mode: "queue", runId: "r" })).body.status).toBe("queued");
  const { pid } = await team.worker("back");
  const { output } = await until(async () => (await call("/v1/runs/r")).body.result);
  expect(output).toEqual({ by: { main: pid } });
  expect((await call("/v1/workers")).body.workers).toMatchObject([{ pid, groups: ["back"], plugins: ["main"] }]);
});

test("a queued run keeps its trace and its timeout on a worker, and can be cancelled there", async () => {
  const team = deployment({ nats: nats.fresh(), agents: { main: step({ group: "back" }) } });
  const [{ call }, { env, spans }] = [await front(team), await collector()];
  await startWorker(["--group", "back"], { cwd: team.dir, env: { ...env, OTEL_BSP_SCHEDULE_DELAY: "0" } });
  const held = { input: { main: { hold: "never" } }, mode: "queue" };
  const traceId = "ab".repeat(16);
  await call("/v1/runs", { ...held, runId: "r" }, { traceparent: `00-${traceId}-${"cd".repeat(8)}-01` });
  await team.started();
  expect((await call("/v1/runs/r/cancel", {})).status).toBe(200);
  expect([(await call("/v1/runs/r")).body.status, team.log("abort").length]).toEqual(["cancelled", 1]);
  expect(await until(() => spans()[0])).toMatchObject({ name: "invoke_agent main", traceId });
  await call("/v1/runs", { ...held, runId: "late", timeout: 20 });
  expect((await until(async () => (await call("/v1/runs/late")).body.result)).error.code).toBe("TIMEOUT");
});

test("it is not ready while NATS is away", async () => {
  const { call } = await front(deployment({ nats: nats.fresh(), agents: { main: step() } }));
  expect((await call("/readyz")).status).toBe(200);
  await nats.kill();
  await until(async () => (await call("/readyz")).body.error?.message === "NATS is out of reach");
  await nats.start();
  await until(async () => (await call("/readyz")).status === 200);
});

test("a token's claims reach a sandboxed plugin on a worker, also after a pause", async () => {
  const who = { use: "./who.mjs", isolation: "process", group: "back", approval: true };
  const team = deployment(
    { nats: nats.fresh(), auth: AUTH, agents: { main: { mode: "pipeline", stages: ["who"] }, who } },
    { "who.mjs": "export default (_, ctx) => [ctx.user, ctx.claims.plan];" },
  );
  await team.worker("back");
  const { url } = await front(team);
  const { runId } = (await bearer(url, await sign({ sub: "ada", plan: "gold" })).call("/v1/runs", { input: 1 })).body;
  const sam = bearer(url, await sign({ sub: "sam", role: "support" }));
  expect((await sam.call(`/v1/runs/${runId}/approve`, {})).body.output).toEqual(["ada", "gold"]);
});

test("a worker answers probes, and counts its calls", async () => {
  const team = deployment({ nats: nats.fresh(), agents: { main: step({ group: "back" }) } });
  const worker = await startWorker(["--group", "back", "--port", "0"], { cwd: team.dir, env: { CONCLAVE_TOKEN: "t" } });
  const [url] = await worker.printed(/http:\/\/[\d.:]+/);
  await (await front(team)).call("/v1/runs", { input: {} });
  const statuses = ["/healthz", "/readyz", "/metrics"].map(async (path) => (await fetch(url + path)).status);
  expect(await Promise.all(statuses)).toEqual([200, 200, 401]);
  const metrics = await (await bearer(url, "t").send("/metrics")).text();
  expect(metrics).toContain('conclave_calls_total{plugin="main",code="OK"} 1');
  expect((await bearer(url, "t").send("/v1/runs")).status).toBe(404);
});
