import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project, start, writeFiles } from "../support.js";
import { expectRefusalUntilForced, refusal } from "./changed-program.js";

type Files = Record<string, string>;
const exporting = (value: string) => `export default "${value}";`;
const printing = (path: string) => `console.log((await import(${path})).default);`;
const node = (args: string[], permissions: object) => ({
  use: "command",
  config: { command: process.execPath, args },
  permissions,
});
const configOf = (pay: object, others = {}, stage = "pay") =>
  JSON.stringify({
    store: "sqlite",
    plugins: { pay: { ...pay, approval: true }, ...others },
    agents: { main: { mode: "pipeline", stages: [stage] } },
  });

async function paused(files: Files, prepare?: (dir: string) => void) {
  const root = project();
  const [dir, moved] = [join(root, "first"), join(root, "second")];
  writeFiles(dir, files);
  prepare?.(dir);
  const app = await start(join(dir, "conclave.yaml"));
  expect(await app.run({}, { runId: "r" })).toMatchObject({ error: { code: "PAUSED" } });
  const deploy = async () => {
    await app.close();
    renameSync(dir, moved);
    return start(join(moved, "conclave.yaml"));
  };
  return { app, deploy, write: (changed: Files) => writeFiles(dir, changed) };
}

const job = node(["job/pay.mjs"], { read: ["./job"] });
const everything = node(["job/pay.mjs"], { read: ["."] });
const stats = { stats: node(["job/stats.mjs"], { read: ["./job"] }) };
const importing = { "job/pay.mjs": printing('"./amounts.mjs"') };

describe("an approval is refused after a change to", () => {
  test.each<[string, string, Files]>([
    ["a file that the script imports", "job/amounts.mjs", { "conclave.yaml": configOf(job), ...importing }],
    [
      "a file in a folder that another plugin shares",
      "job/amounts.mjs",
      { "conclave.yaml": configOf(job, stats), ...importing, "job/stats.mjs": "" },
    ],
    [
      "a file beside a script that writes to its own folder",
      "job/amounts.mjs",
      { "conclave.yaml": configOf(node(["job/pay.mjs"], { write: ["./job"] })), ...importing },
    ],
    [
      "a file that an imported file imports from another folder",
      "common/money/cents.mjs",
      {
        "conclave.yaml": configOf(everything),
        ...importing,
        "job/amounts.mjs": 'export { default } from "../common/money/cents.mjs";',
      },
    ],
    [
      "a file whose name the script works out",
      "job/eu2.mjs",
      { "conclave.yaml": configOf(job), "job/pay.mjs": printing('"./eu" + 2 + ".mjs"') },
    ],
    [
      "a file that is granted on its own",
      "amounts.mjs",
      {
        "conclave.yaml": configOf(node(["pay.mjs"], { read: ["./pay.mjs", "./amounts.mjs"] })),
        "pay.mjs": printing('"./amounts.mjs"'),
      },
    ],
    [
      "a program that is named by its folder",
      "job/amounts.mjs",
      {
        "conclave.yaml": configOf(node(["job"], { read: ["./job"] })),
        ...importing,
        "job/package.json": '{ "main": "pay.mjs" }',
      },
    ],
    [
      "a program that a shell's command line starts",
      "job/amounts.mjs",
      {
        "conclave.yaml": configOf({
          use: "command",
          config: { command: "sh", args: ["-c", `${process.execPath} job/pay.mjs | cat`] },
          permissions: { spawn: true },
        }),
        ...importing,
      },
    ],
  ])("%s", async (_, file, files) => {
    const { app, deploy, write } = await paused({ ...files, [file]: exporting("old") });
    write({ [file]: exporting("newer") });
    await expectRefusalUntilForced(app, deploy);
  });

  test("one file of a large program, though runs have just begun without looking at them all", async () => {
    const many = Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`job/rule${n}.mjs`, exporting("old")]));
    const { app, write } = await paused({ "conclave.yaml": configOf(job), ...importing, ...many });
    await app.run({}, { runId: "second" });
    write({ "job/rule7.mjs": exporting("newer") });
    for (const id of ["r", "second"]) await expect(app.runs.approve(id)).rejects.toMatchObject(refusal);
  });

  test("a new file that the script finds by itself", async () => {
    const { app, write } = await paused({
      "conclave.yaml": configOf({ ...job, config: { command: "sh", args: ["job/pay.sh"] } }),
      "job/pay.sh": 'fee=0; for each in job/fees/*; do . "$each"; done; echo $fee',
      "job/fees/card.sh": "fee=1",
    });
    write({ "job/fees/wire.sh": "fee=2" });
    await expect(app.runs.approve("r")).rejects.toMatchObject(refusal);
  });
});

describe("an approval holds after a change to", () => {
  const files = { ...importing, "job/amounts.mjs": exporting("old") };

  test.each<[string, Files, Files]>([
    [
      "data, caches and packages",
      { "conclave.yaml": configOf(everything) },
      {
        "job/amounts.csv": "1",
        "job/amounts.json": "1",
        "job/__pycache__/amounts.py": "1",
        "job/node_modules/amounts/index.js": "1",
        "job/.amounts/index.js": "1",
      },
    ],
    [
      "what the program may write",
      { "conclave.yaml": configOf(node(["job/pay.mjs"], { read: ["./job"], write: ["./job/amounts"] })) },
      { "job/amounts/index.js": "1" },
    ],
    [
      "other code that it may read",
      { "conclave.yaml": configOf(everything, { lookup: "./lookup.mjs" }), "lookup.mjs": "export default () => 1" },
      { "lookup.mjs": "export default () => 2", "site/amounts.js": "1", "amounts.py": "1" },
    ],
    [
      "another plugin's files in its folder",
      { "conclave.yaml": configOf(job, stats), "job/stats.mjs": printing('"./means.mjs"'), "job/means.mjs": "" },
      { "job/stats.mjs": "2", "job/means.mjs": "2" },
    ],
    [
      "the plugins that share its folder",
      { "conclave.yaml": configOf(job), "job/unused.mjs": "" },
      { "conclave.yaml": configOf(job, stats), "job/stats.mjs": "" },
    ],
    [
      "source files that it is given as data",
      {
        "conclave.yaml": configOf(node(["job/pay.mjs", "./site"], { read: ["./job", "./site"] })),
        "site/index.js": "1",
      },
      { "site/index.js": "2" },
    ],
  ])("%s", async (_, before, changed) => {
    const { deploy, write } = await paused({ ...files, ...before });
    write(changed);
    expect(await (await deploy()).runs.approve("r")).toMatchObject({ output: "old" });
  });

  test("nothing, in a folder with a link to itself", async () => {
    const { deploy } = await paused({ ...files, "conclave.yaml": configOf(job) }, (dir) => {
      mkdirSync(join(dir, "job/amounts"));
      symlinkSync("..", join(dir, "job/amounts/amounts"));
    });
    expect(await (await deploy()).runs.approve("r")).toMatchObject({ output: "old" });
  });
});

test("a reload replaces an MCP server after a change to a file that it imports", async () => {
  const server = `
    import { createInterface } from "node:readline";
    import text from "./amounts.mjs";
    const results = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
      "tools/list": { tools: [{ name: "now", inputSchema: { type: "object" } }] },
      "tools/call": { content: [{ type: "text", text }] },
    };
    for await (const line of createInterface(process.stdin)) {
      const { id, method } = JSON.parse(line);
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
    }`;
  const { app, write } = await paused({
    "conclave.yaml": configOf({ ...job, use: "mcp", warm: true }, {}, "pay.now"),
    "job/pay.mjs": server,
    "job/amounts.mjs": exporting("old"),
  });
  expect(await app.reload()).toMatchObject({ replaced: [] });
  write({ "job/amounts.mjs": exporting("newer") });
  expect(await app.reload()).toMatchObject({ replaced: ["pay"] });
  await expect(app.runs.approve("r")).rejects.toMatchObject(refusal);
  expect(await app.runs.approve("r", { force: true })).toMatchObject({ output: "newer" });
});
