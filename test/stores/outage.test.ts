import { join } from "node:path";
import pg from "pg";
import { afterAll, expect, test, vi } from "vitest";
import { gate, project, start, until } from "../support.js";
import { startPglite } from "./postgres-server.js";

const postgres = await startPglite({ pgvector: false });
afterAll(() => postgres.stop());

test("a payment that finishes while PostgreSQL restarts is recorded, and its run goes on", async () => {
  const [began, paid] = [gate(), gate<string>()];
  const app = await start({
    store: { use: "postgres", config: { url: postgres.url } },
    plugins: { pay: () => Promise.resolve(began.open()).then(() => paid) },
    agents: { main: { mode: "pipeline", stages: ["pay"] } },
  });
  const result = app.run(null);
  await began;
  const comeBack = postgres.goDown();
  const connect = vi.spyOn(pg.Client.prototype, "connect");
  paid.open("paid");
  await until(() => connect.mock.calls.length > 2);
  comeBack();
  expect(await result).toMatchObject({ output: "paid" });
});

test("after its store has failed, a living process lets another have its run and its conversation", async () => {
  const [began, failed] = [gate(), gate()];
  const config = {
    store: { use: "sqlite", config: { path: join(project(), "db") } },
    agents: { main: () => Promise.resolve(began.open()).then(() => failed.then(() => "done")) },
  };
  const [first, second] = [await start(config), await start(config)];
  const { result } = await first.runs.submit(null, { runId: "r", conversation: "c" });
  await began;
  const store = await first.store();
  const faults = (["get", "put", "delete"] as const).map((method) =>
    vi.spyOn(store, method).mockRejectedValue(new Error("the store is away")),
  );
  failed.open();
  expect(await result).toMatchObject({ error: { code: "UNAVAILABLE" } });
  for (const fault of faults) fault.mockRestore();

  second.runs.startWaking();
  expect(await until(async () => (await second.runs.get("r")).result)).toMatchObject({ output: "done" });
});

test("a step whose write is cut off is written again, so that its call is not repeated", async () => {
  let paid = 0;
  const pay = async () => {
    vi.spyOn(await app.store(), "put").mockRejectedValueOnce(new Error("read ECONNRESET"));
    return ++paid;
  };
  const app = await start({ record: true, plugins: { pay }, agents: { main: { mode: "pipeline", stages: ["pay"] } } });
  expect(await app.run(null)).toMatchObject({ output: 1 });
});
