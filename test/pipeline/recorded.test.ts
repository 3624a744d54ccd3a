import { expect, test } from "vitest";
import { project, start } from "../support.js";
import { echo, failing } from "./support.js";

/** An app whose agents note each call that really runs. */
async function recorded(stages: unknown[], agents: Record<string, (input: any) => unknown>) {
  const calls: string[] = [];
  const noting = ([name, agent]) => [name, (input) => calls.push(`${name} ${input}`) && agent(input)];
  const plugins = Object.fromEntries(Object.entries(agents).map(noting));
  const config = { store: "memory", plugins, agents: { main: { mode: "pipeline", stages } } };
  const app = await start(config, { dir: project() });
  return { app, calls };
}

const run = { runId: "r", record: true };

test("a resume runs only the items that had not finished, and not a stage that needed two tries", async () => {
  let [tries, isBroken] = [0, true];
  const { app, calls } = await recorded(
    [
      { agent: "flaky", retry: { delay: 1 } },
      { agent: "double", each: true, concurrency: 1 },
    ],
    { flaky: (list) => (tries++ ? list : failing()()), double: (n) => (n === 2 && isBroken ? failing()() : n * 2) },
  );
  expect(await app.run([1, 1, 2, 3], run)).toMatchObject({ ok: false });
  expect(tries).toBe(2);
  isBroken = false;
  calls.length = 0;
  expect(await app.runs.resume("r")).toMatchObject({ output: [2, 2, 4, 6] });
  expect(calls).toEqual(["double 2", "double 3"]);
});

test("a pause holds up only the stages behind it, and every approval shows at once", async () => {
  const { app, calls } = await recorded(
    [
      { id: "pay", agent: "pay", each: true, concurrency: 1, approval: true },
      { id: "mail", agent: "mail", needs: [], approval: true },
      { id: "slow", agent: "log", needs: [] },
      { id: "later", agent: "log" },
      { agent: "echo", needs: ["pay", "mail"], input: "{{ pay }}" },
    ],
    { pay: echo, mail: echo, log: (input) => new Promise(setImmediate).then(() => input), echo },
  );
  expect(await app.run([5, 5], { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
  expect(calls.splice(0)).toEqual(["log 5,5", "log 5,5"]);
  expect((await app.runs.approvals("r")).map(({ label }) => label).sort()).toEqual(["mail", "pay[0]", "pay[1]"]);
  expect(await app.runs.approve("r", { all: true })).toMatchObject({ output: [5, 5] });
  expect(calls.sort()).toEqual(["echo 5,5", "mail 5,5", "pay 5", "pay 5"]);
});

test.each([
  ["fail", { error: { code: "REJECTED" } }],
  [{ fallback: "echo" }, { error: { code: "REJECTED" } }],
  ["skip", { ok: true, details: { skipped: ["pay"] } }],
])("with onError: %j, a rejected stage reaches no agent", async (onError, result) => {
  const { app, calls } = await recorded([{ agent: "pay", approval: true, retry: 2, onError }], { pay: echo, echo });
  await app.run(1, run);
  expect(await app.runs.approve("r", { reject: true })).toMatchObject(result);
  expect(calls).toEqual([]);
});

test("one approval covers a stage's retries, and its fallback needs another", async () => {
  const stage = { agent: "pay", approval: true, retry: { times: 1, delay: 1 }, onError: { fallback: "echo" } };
  const { app, calls } = await recorded([stage], { pay: failing(), echo });
  await app.run(1, run);
  expect(await app.runs.approve("r", {})).toMatchObject({ error: { code: "PAUSED" } });
  expect(calls.splice(0)).toEqual(["pay 1", "pay 1"]);
  expect(await app.runs.approve("r", {})).toMatchObject({ output: 1 });
  expect(calls).toEqual(["echo 1"]);
});
