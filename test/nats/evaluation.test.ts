import { evaluate } from "conclave-agents";
import { afterAll, expect, test } from "vitest";
import { cli, start } from "../support.js";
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

test.each([
  ["here", {}],
  ["with the debate on a worker", { panel: "g" }],
  ["with its caller on that worker too", { main: "g", panel: "g", shaky: "g" }],
  ["across two workers", { main: "g", panel: "h", pay: "h", shaky: "g" }],
] as [string, Record<string, string>][])("an evaluation sees failing members and tool calls %s", async (_, groups) => {
  const file = (name: string) => ({ use: `./${name}.mjs`, isolation: "inline", group: groups[name] });
  const agents = {
    main: { mode: "pipeline", stages: ["look", "panel", "pay"], group: groups.main },
    panel: { mode: "debate", members: ["sound", "shaky"], rounds: 1, group: groups.panel },
    sound: file("sound"),
    shaky: file("shaky"),
  };
  const calls = [{ name: "look", input: "q" }, "pay"];
  const { dir, worker } = deployment(
    { nats: server.fresh(), agents, plugins: { look: file("look"), pay: file("pay") } },
    {
      "look.mjs": 'export default () => "Which?";',
      "pay.mjs": "export default (answer) => answer;",
      "sound.mjs": 'export default () => "A";',
      "shaky.mjs": 'export default () => { throw new Error("bad key"); };',
      "rows.jsonl": `${JSON.stringify({ q: "q", calls })}\n`.repeat(4),
    },
  );
  await Promise.all([...new Set(Object.values(groups))].map((group) => worker(group)));
  const flags = ["--field", "q", "--scorer", "tools:{expect: calls}", "--min", "1", "--json"];
  const { code, stdout } = await cli(["eval", "rows.jsonl", ...flags], { cwd: dir });
  const problems = [expect.stringMatching(/member "shaky" failed on 4 of its 4 calls.*bad key/)];
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { correct: 4, calls: 12, problems }]);
});
