import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Corrections } from "conclave-agents";
import { expect, test } from "vitest";
import { served } from "../server/support.js";
import { cli, project, start, until } from "../support.js";
import { ROUTES } from "./desk.js";

const named = { use: (_: unknown, ctx: any) => ctx.name };
const main = { mode: "router", routes: ROUTES, fallback: "human" };
const agents = { main, billing: named, tech: named, shipping: named, human: named };
const [TEXT, ALIKE] = ["The voucher was not accepted", "my voucher expired"];

const routesTo = (app: any, text: string, desk: string) => until(async () => (await app.run(text)).output === desk);

test("every process learns a correction, and unlearns it when its user is forgotten", async () => {
  const dir = project();
  const one = await start({ agents, store: "sqlite" }, { dir });
  const other = await start({ agents, store: "sqlite" }, { dir });
  const { runId, output } = await one.run(`Hi team,\n${TEXT}\n\nRegards,\nAnn`, { user: "ann" });
  expect(output).toBe("human");
  const corrections = new Corrections(one);
  await corrections.add(runId, "tech");
  await corrections.add(runId, "Billing");
  expect(await corrections.list()).toMatchObject([{ text: TEXT, label: "billing", user: "ann", router: "main" }]);
  for (const app of [one, other]) await routesTo(app, ALIKE, "billing");

  await one.forget({ user: "bob" });
  expect(await corrections.list()).toHaveLength(1);
  await one.forget({ user: "ann" });
  expect(await corrections.list()).toEqual([]);
  expect((await one.run(TEXT)).output).toBe("human");
  expect(readdirSync(join(dir, ".conclave")).filter((name) => name.startsWith("corrected"))).toEqual([]);
  await routesTo(other, ALIKE, "human");
});

test("a correction overrules an example, and a waiting run keeps its route", async () => {
  const shipping = { ...named, approval: true };
  const app = await start({ agents: { ...agents, shipping }, store: "sqlite" }, { dir: project() });
  const { runId } = await app.run("Where is my package");
  await new Corrections(app).add(runId, "human");
  await routesTo(app, "where is my package?", "human");
  expect(await app.runs.approve(runId)).toMatchObject({ output: "shipping" });
});

test("a router below another agent is found, and a wrong label or run is refused", async () => {
  const outer = { mode: "pipeline", stages: ["main"] };
  const app = await start({ agents: { ...agents, outer }, record: true }, { dir: project() });
  const corrections = new Corrections(app);
  const { runId } = await app.run({ text: TEXT }, { agent: "outer" });
  await expect(corrections.add(runId, "biling")).rejects.toThrow('did you mean "billing"?');
  await expect(corrections.add("absent", "billing")).rejects.toMatchObject({ code: "NOT_FOUND" });
  await expect(corrections.add((await app.run("x", { agent: "tech" })).runId, "tech")).rejects.toThrow("a router");
  expect(await corrections.add(runId, "billing")).toMatchObject({ router: "main", text: TEXT });
});

test("looking for corrections makes no spans or metrics", async () => {
  const app = await start({ agents }, { dir: project(), logLevel: "debug" });
  const observed: unknown[] = [];
  app.observe(({ to }) => void observed.push(to));
  const logged = app.logs.length;
  await until(() => app.logs.slice(logged).some(({ msg }) => msg === "call finished"));
  expect(observed).toEqual([]);
});

test("over HTTP", async () => {
  const { app, call, url } = await served({ agents });
  const { runId } = await app.run(TEXT);
  expect((await call(`/v1/runs/${runId}/correct`, { label: "sales" })).status).toBe(400);
  const { body } = await call(`/v1/runs/${runId}/correct`, { label: "billing" });
  await routesTo(app, ALIKE, "billing");
  expect((await call("/v1/corrections?router=main")).body).toEqual({
    corrections: [{ ...body, by: "operator" }],
    labels: ["billing", "tech", "shipping", "human"],
  });
  expect((await fetch(`${url}/v1/corrections/${body.id}`, { method: "DELETE" })).status).toBe(200);
  await routesTo(app, ALIKE, "human");
});

test("from the command line", async () => {
  const desks = Object.fromEntries(
    ["billing", "tech", "shipping", "human"].map((name) => [name, { use: "./desk.mjs", isolation: "inline" }]),
  );
  const cwd = project({
    "conclave.yaml": JSON.stringify({ agents: { main, ...desks } }),
    "desk.mjs": "export default (_, ctx) => ctx.name;",
  });
  const conclave = async (...args: string[]) => (await cli(args, { cwd })).stdout.trim();
  expect(await conclave("run", TEXT, "--run-id", "r1")).toBe("human");
  expect(await conclave("correct", "r1", "billing")).toBe(`${TEXT} -> billing`);
  expect(await conclave("run", ALIKE)).toBe("billing");
  expect(JSON.parse(await conclave("corrections", "--json"))).toMatchObject({ text: TEXT, label: "billing" });
  await conclave("corrections", "--remove", "r1");
  expect(await conclave("corrections")).not.toContain("voucher");
});

test("deleting a run deletes its correction, and no other", async () => {
  const app = await start({ agents, store: "sqlite" }, { dir: project() });
  const corrections = new Corrections(app);
  for (const runId of ["r", "r:2"]) await corrections.add((await app.run(TEXT, { runId })).runId, "billing");
  await app.runs.delete("r");
  expect(await corrections.list()).toMatchObject([{ run: "r:2" }]);
});
