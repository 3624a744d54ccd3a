import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { project, start } from "../../support.js";

/** The folder of a build of version 0.1.0. */
const RELEASED = process.env.CONCLAVE_RELEASED ?? "";

const inline = (file: string) => ({ use: `./${file}.mjs`, isolation: "inline" });
const FILES = {
  "conclave.yaml": JSON.stringify({
    store: "sqlite",
    plugins: {
      model: inline("model"),
      lookup: inline("echo"),
      pay: { ...inline("echo"), approval: true },
      first: inline("first"),
      second: inline("second"),
    },
    agents: {
      main: { mode: "router", routes: { first: { match: "^one" }, second: {}, clerk: { match: "^clerk" } } },
      clerk: { model: "model", tools: ["lookup", "pay"] },
      panel: { mode: "debate", members: ["lookup", "first", "clerk"], rounds: 2 },
      line: { mode: "pipeline", stages: ["lookup", "clerk"] },
    },
  }),
  "echo.mjs": "export default (input) => input;",
  "first.mjs": `export default (text, ctx) => (text === "pass" ? ctx.setDetails({ handoff: "second" }) : "noted");`,
  "second.mjs": "export default (_, ctx) => ctx.history.map(({ content }) => content);",
  "model.mjs": `export default ({ messages }) => {
    const { role, content } = messages.at(-1);
    const name = role === "user" && /lookup|pay/.exec(content)?.[0];
    if (name) return { toolCalls: [{ id: "1", name, arguments: '{"order":7}' }] };
    return { text: "heard " + messages.filter((message) => message.role === "user").length };
  };`,
  "write.mjs": `const { createConclave } = await import(process.argv[2] + "/dist/index.js");
    const app = await createConclave("conclave.yaml");
    const results = [];
    for (const [input, options] of JSON.parse(process.argv[3])) results.push(await app.run(input, options));
    await app.close();
    console.log(JSON.stringify(results));`,
};

const history = [
  { role: "user", content: "one more" },
  { role: "assistant", content: "noted" },
];
const RUNS: [string, object][] = [
  ["one thing", { conversation: "routed", user: "u" }],
  ["yes", { conversation: "routed", user: "u" }],
  ["one thing", { conversation: "handed" }],
  ["pass", { conversation: "handed" }],
  ["yes", { conversation: "told", history }],
  ["clerk, hello", { conversation: "served" }],
  ["clerk, lookup my order", { conversation: "served" }],
  ["hello", { agent: "clerk", conversation: "direct" }],
  ["lookup my order", { agent: "clerk", conversation: "direct" }],
  ["lookup my order", { agent: "clerk" }],
  ["what now?", { agent: "panel", conversation: "debated" }],
  ["what now?", { agent: "line", conversation: "piped" }],
];

async function upgraded() {
  const cwd = project(FILES);
  const runs = JSON.stringify([...RUNS, ["clerk, pay me", { conversation: "served", runId: "paused" }]]);
  const { stdout } = await promisify(execFile)(process.execPath, ["write.mjs", RELEASED, runs], { cwd });
  return { app: await start(join(cwd, "conclave.yaml")), results: JSON.parse(stdout) };
}

test("the runs that 0.1.0 stored replay, in every mode", async () => {
  const { app, results } = await upgraded();
  for (const [i, run] of RUNS.entries()) {
    const { runId, output } = results[i];
    expect.soft(await app.runs.replay(runId), JSON.stringify(run)).toMatchObject({ ok: true, output });
  }
});

test("the conversations that 0.1.0 stored go on with their routes and their messages", async () => {
  const { app } = await upgraded();
  const routed = { conversation: "routed", user: "u" };
  expect(await app.run("pass", routed)).toMatchObject({ output: ["one thing", "noted", "yes", "noted"] });
  expect(await app.run("again", { agent: "clerk", conversation: "direct" })).toMatchObject({ output: "heard 3" });
  expect(await app.runs.approve("paused")).toMatchObject({ output: "heard 3" });
  expect(await app.run("clerk, thanks", { conversation: "served" })).toMatchObject({ output: "heard 4" });
});

test("a run that 0.1.0 paused keeps the turns that were taken while it waited", async () => {
  const { app } = await upgraded();
  const served = { conversation: "served" };
  await app.run("one meanwhile", served);
  await app.runs.approve("paused");
  await app.run("one more", served);
  expect((await app.run("pass", served)).output).toEqual(expect.arrayContaining(["one meanwhile", "clerk, pay me"]));
});
