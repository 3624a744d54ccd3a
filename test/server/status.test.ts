import { Ajv2020 } from "ajv/dist/2020.js";
import type { Context } from "conclave-agents";
import { expect, test } from "vitest";
import { project, until } from "../support.js";
import { echo, served } from "./support.js";

const model = (_: unknown, ctx: Context) => {
  ctx.addUsage({ inputTokens: 10, outputTokens: 4, cost: 0.5 });
  return "said";
};
const team = {
  plugins: { llm: { use: model, middleware: ["pass"] }, pass: (input: unknown, ctx: Context) => ctx.next(input) },
  agents: { main: { mode: "pipeline", stages: ["llm", "pay"] }, pay: { use: echo, approval: true } },
};

test("every operation in the OpenAPI document answers as its schema says", async () => {
  const desks = {
    sorter: { mode: "router", routes: { human: { match: "." } }, expose: true },
    human: { use: "human" },
  };
  const { call, send } = await served({ ...team, agents: { ...team.agents, ...desks } });
  await call("/v1/runs", { input: "x", agent: "sorter", runId: "routed", conversation: "held" });
  const document = (await call("/openapi.json")).body;
  const ajv = new Ajv2020({ strict: false }).addSchema({ components: document.components });
  const fits = (schema: object, value: unknown) => ajv.validate({ ...schema, components: document.components }, value);
  await call("/v1/runs", { input: "x", runId: "other", conversation: "c" });
  const steps: [string, string, object?][] = [
    ["startRun", "", { input: "x", runId: "r" }],
    ["startRun", "", { input: "x", mode: "queue" }],
    ["startRun", "", { input: "x", agent: "nobody" }],
    ...["listRuns", "listApprovals", "getRun"].map((name): [string, string] => [name, "r"]),
    ["resumeRun", "r", {}],
    ["approveRun", "r", {}],
    ["cancelRun", "other", {}],
    ["getTrace", "r"],
    ["answerRun", "r", { value: 1 }],
    ["listWaits", ""],
    ["listDecisions", ""],
    ["correctRun", "routed", { label: "human" }],
    ...["listCorrections", "listSchedules", "listHandoffs", "getHandoff"].map((name): [string, string] => [
      name,
      "held",
    ]),
    ["replyToHandoff", "held", { text: "hello" }],
    ["releaseHandoff", "held", {}],
    ["createResponse", "", { model: "main", input: "x" }],
    ...["getTotals", "getCaller", "listConversations", "getConversation"].map((name): [string, string] => [name, "c"]),
    ["createChatCompletion", "", { model: "main", messages: [{ role: "user", content: "x" }] }],
    ...["listModels", "getModel", "listAgents", "listPlugins", "listWorkers", "getHealth", "getReadiness"].map(
      (name): [string, string] => [name, "main"],
    ),
  ];
  const operations = Object.entries<any>(document.paths).flatMap(([path, methods]) =>
    Object.values<any>(methods).map((operation) => ({ path, ...operation })),
  );
  for (const [name, id, input] of steps) {
    const { path, requestBody, responses } = operations.find(({ operationId }) => operationId === name);
    if (input) expect(!requestBody || fits(requestBody.content["application/json"].schema, input), name).toBe(true);
    const { status, body } = await call(path.replace("{id}", id), input);
    const { schema } = (responses[status] ?? responses.default).content["application/json"];
    expect(fits(schema, body), `${name}: ${ajv.errorsText()}`).toBe(true);
    expect(fits(schema, {}), name).toBe(false);
  }
  const untried = operations.filter(({ operationId }) => !steps.some(([name]) => name === operationId));
  expect(untried.map(({ operationId }) => operationId).sort()).toEqual([
    "deleteConversation",
    "followConversation",
    "getMetrics",
    "removeCorrection",
    "sendUiMessage",
  ]);
  expect((await send("/metrics")).headers.get("content-type")).toContain("text/plain");
});

test("metrics count runs, calls and requests, and each token once though the run is resumed", async () => {
  const { call, send } = await served(team);
  await call("/v1/runs", { input: "a private ticket", runId: "private-id" });
  await send("/v1/runs/private-id/approve", { mode: "stream" }).then((response) => response.text());
  await call("/private-path");
  const text = await (await send("/metrics")).text();
  const lines = text.split("\n");
  expect(lines.filter((line) => /^conclave_(tokens|cost)_total/.test(line))).toEqual([
    'conclave_tokens_total{plugin="llm",type="input"} 10',
    'conclave_tokens_total{plugin="llm",type="output"} 4',
    'conclave_cost_total{plugin="llm"} 0.5',
  ]);
  expect(lines).toEqual(
    expect.arrayContaining([
      'conclave_runs_total{agent="main",code="PAUSED"} 1',
      'conclave_runs_total{agent="main",code="OK"} 1',
      'conclave_calls_total{plugin="pay",code="OK"} 1',
      'conclave_call_seconds_count{plugin="main"} 2',
      'conclave_http_requests_total{method="POST",route="/v1/runs/:id/approve",status="200"} 1',
    ]),
  );
  expect(text).not.toContain("private");
});

test("it is not ready while the entry agent cannot start, and recovers with no run to prompt it", async () => {
  let isDown = true;
  const setup = () => {
    if (isDown) throw new Error("the database at db.internal is down");
  };
  const { call } = await served({ agents: { main: { use: { setup, execute: echo } } } });
  await call("/v1/runs", { input: 1 });
  const { status, body } = await call("/readyz");
  expect([status, body.error.message]).toEqual([503, "the entry agent is not ready"]);
  expect((await call("/v1/plugins")).body.plugins).toContainEqual(
    expect.objectContaining({ name: "main", state: "failed", reason: expect.stringContaining("is down") }),
  );
  isDown = false;
  await until(async () => (await call("/readyz")).status === 200);
});

test("metrics count each route with the step that chose it", async () => {
  const router = { mode: "router", routes: { desk: { match: ["order"] } }, fallback: "other" };
  const { call, send } = await served({ agents: { main: router, desk: { use: echo }, other: { use: echo } } });
  for (const input of ["order", "order", "hello"]) await call("/v1/runs", { input });
  expect((await (await send("/metrics")).text()).match(/^conclave_routes_total.*/gm)).toEqual([
    'conclave_routes_total{agent="main",route="desk",by="rule"} 2',
    'conclave_routes_total{agent="main",route="other",by="fallback"} 1',
  ]);
});

test("a plugin that keeps crashing shows its last error and its back-off", async () => {
  const dir = project({ "crash.mjs": "export default () => process.exit(3);" });
  const { call } = await served({ agents: { main: { use: `${dir}/crash.mjs`, isolation: "process" } } });
  const status = await until(async () => {
    await call("/v1/runs", { input: 1 });
    return (await call("/v1/plugins")).body.plugins.find(({ name, retryAt }: any) => name === "main" && retryAt);
  });
  expect(status.failuresInARow).toBe(status.stats.calls);
  expect(status.lastError).toMatchObject({ code: "PLUGIN_CRASHED" });
});
