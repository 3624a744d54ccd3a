import { evaluate } from "conclave-agents";
import { afterAll, expect, test } from "vitest";
import { start } from "../support.js";
import { startNats } from "./server.js";
import { deployment } from "./support.js";

const server = await startNats();
afterAll(() => server.stop());

test("on another worker, an evaluation queues no handoff and makes no call that needs approval", async () => {
  const agents = {
    human: { use: "human", group: "g" },
    pay: { use: "./pay.mjs", group: "g", approval: true, isolation: "inline" },
  };
  const config = { nats: server.fresh(), store: "nats", entry: "human", agents };
  const { dir, worker } = deployment(config, { "pay.mjs": 'export default () => "paid";' });
  await worker("g");
  const app = await start(config, { dir });
  const outputs = async (agent: string) => {
    const all: unknown[] = [];
    const rows = [{ q: "help", a: "", ok: "yes" }];
    await evaluate(app, rows, { agent, field: "q", expect: "a", approveField: "ok", onRow: (row) => all.push(row) });
    return all;
  };
  expect(await outputs("human")).toMatchObject([{ output: expect.stringContaining("passed this to a person") }]);
  expect(await (await app.store()).list(["handoffs"])).toEqual([]);
  expect(await outputs("pay")).toMatchObject([{ error: { message: expect.stringContaining("approval") } }]);
});
