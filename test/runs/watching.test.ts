import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { held, served, stages } from "../server/support.js";
import { project, spawnCli, start, until } from "../support.js";

test("a trace shows a call while it runs, once it is cancelled, and once only after a resume", async () => {
  const slow = held();
  const app = await start({ record: true, ...stages(slow.use) });
  const calls = async () => (await app.runs.trace("r")).children;
  const running = app.run("x", { runId: "r" });
  await slow.entered;
  expect(await calls()).toMatchObject([{ plugin: "stage0", duration: undefined }]);
  await app.runs.cancel("r");
  await running;
  expect(await calls()).toMatchObject([{ plugin: "stage0", error: { code: "CANCELLED" } }]);
  slow.release.open();
  await app.runs.resume("r");
  expect(await calls()).toMatchObject([{ plugin: "stage0", output: "x", error: undefined }]);
});

test("the time that a run lay failed is kept apart from its work", async () => {
  const flaky = vi.fn().mockRejectedValueOnce(new Error("down")).mockResolvedValue("up");
  const app = await start({ record: true, ...stages(() => flaky()) });
  await app.run("x", { runId: "r" });
  const { endedAt } = await app.runs.get("r");
  await until(() => Date.now() > endedAt! + 50);
  await app.runs.resume("r");
  const { idle, waited, status } = await app.runs.get("r");
  expect([status, waited, idle! >= 50]).toEqual(["done", undefined, true]);
});

test("a run of another process is cancelled through the store that they share", async () => {
  const dir = project({
    "conclave.yaml": "store: sqlite\nrecord: true\nagents: { main: { use: ./slow.mjs, isolation: inline } }",
    "slow.mjs": "export default () => new Promise(() => {});",
  });
  const other = spawnCli(["run", "x"], { cwd: dir });
  const app = await start(join(dir, "conclave.yaml"));
  const { id } = await until(async () => (await app.runs.list({ status: "running" })).runs[0]);
  expect(await app.runs.cancel(id)).toBe(true);
  expect((await other.exited).stderr).toContain("CANCELLED");
});

test("the API calls a plugin failing from its third failure in a row until it succeeds", async () => {
  const main = (input: string) => (input === "ok" ? input : Promise.reject(new Error("boom")));
  const { call } = await served({ agents: { main: { use: main } } });
  const states = [];
  for (const input of ["a", "b", "c", "ok"]) {
    await call("/v1/runs", { input });
    states.push((await call("/v1/plugins")).body.plugins.find(({ name }: any) => name === "main").state);
  }
  expect(states).toEqual(["active", "active", "failing", "active"]);
});
