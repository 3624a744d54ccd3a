import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, project, spawnCli, writeFiles } from "../support.js";

const FILES = {
  "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }",
  "main.mjs": `export default async (input) => {
    if (input === "bad") throw new Error("a bad row");
    if (input === "slow") await new Promise((done) => setTimeout(done, 50));
    return input;
  };`,
};
const lines = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("run takes text, a JSON file or a pipe, and keeps stdout for the result", async () => {
  const cwd = project({ ...FILES, "input.json": '\ufeff{"a":1}' });
  expect(await cli(["run", "hello"], { cwd })).toMatchObject({ code: 0, stdout: "hello\n" });
  expect(await cli(["run"], { cwd, input: "piped\n" })).toMatchObject({ code: 0, stdout: "piped\n" });
  expect(lines((await cli(["run", "--input", "input.json", "--json"], { cwd })).stdout)).toMatchObject([
    { ok: true, output: { a: 1 } },
  ]);
  expect(await cli(["run", "bad"], { cwd })).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("PLUGIN_FAILED: a bad row"),
  });
});

test("piped output is exact, and text that is shown to people cannot drive the terminal", async () => {
  const cwd = project({ ...FILES, "rows.jsonl": '{"text":"a\\u001b[2Jb"}' });
  expect((await cli(["run", "a\r\n\fb"], { cwd })).stdout).toBe("a\r\n\fb\n");
  expect((await cli(["run", "--batch", "rows.jsonl", "--field", "text"], { cwd })).stdout).toContain("  a\ufffd[2Jb");
});

test("an output that cannot be written is found before any row runs", async () => {
  const cwd = project({ ...FILES, "rows.csv": "text\na\n" });
  expect((await cli(["run", "--batch", "rows.csv", "--out", "."], { cwd })).stderr).toContain("EISDIR");
  expect((await cli(["runs", "--json"], { cwd })).stdout).toBe("[]\n");
});

test.each([
  [["run", "x", "-c", "none.yaml"], /cannot read none.yaml/],
  [["run", "x", "--agent", "mian"], /did you mean "main"/],
  [["run", "x", "--field", "text"], /--field goes with --batch/],
  [["run", "--input", "main.mjs"], /cannot read main.mjs as JSON/],
  [["run", "--batch", "rows.csv", "--field", "txet"], /txet/],
  [["run", "--batch", "rows.csv", "--concurrency", "0"], /above zero/],
  [["run", "--batch", "rows.csv", "--out", "./rows.csv"], /overwrite/],
  [["resume", "nothing"], /no recorded run "nothing"/],
  [["rnu"], /Did you mean run/],
])("%j is bad usage", async (args, message) => {
  expect(await cli(args, { cwd: project({ ...FILES, "rows.csv": "text\na\n" }) })).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
});

test("a batch keeps input order, and a bad row does not stop the others", async () => {
  const cwd = project({ ...FILES, "rows.jsonl": '{"text":"slow"}\n{"text":"bad"}\n{broken\n{"text":"last"}\n' });
  const { code, stderr } = await cli(["run", "--batch", "rows.jsonl", "--field", "text", "--out", "out.jsonl"], {
    cwd,
  });
  expect([code, stderr]).toEqual([1, expect.stringContaining("4 rows, 2 failed")]);
  expect(lines(readFileSync(join(cwd, "out.jsonl"), "utf8"))).toMatchObject([
    { output: "slow" },
    { error: { code: "PLUGIN_FAILED" } },
    { error: { code: "INVALID_INPUT", message: expect.stringContaining("line 3") } },
    { output: "last" },
  ]);
});

test("a batch answers rows from a pipe that is still open", async () => {
  const { child, printed, exited } = spawnCli(["run", "--batch", "-", "--json"], { cwd: project(FILES) });
  child.stdin.write('{"n":1}\n');
  await printed(/"output":\{"n":1\}/);
  child.stdin.end('{"n":2}\n');
  expect(lines((await exited).stdout)).toHaveLength(2);
});

test("a batch ends quietly when its reader goes", async () => {
  const cwd = project({ ...FILES, "rows.csv": `text\n${"row\n".repeat(500_000)}` });
  const { child, printed, exited } = spawnCli(["run", "--batch", "rows.csv", "--json"], { cwd });
  await printed(/"ok":true/);
  child.stdout.destroy();
  expect((await exited).stderr).not.toMatch(/EPIPE|500000 rows/);
});

test("check and plugins tell why a plugin is out of service", async () => {
  const cwd = project({
    ...FILES,
    "broken.mjs": "throw new Error('at load')",
    "broken.yaml": `${FILES["conclave.yaml"]}\n  broken: { use: ./broken.mjs, permissions: { network: true } }`,
  });
  expect(await cli(["check"], { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining("is valid") });
  expect(await cli(["check", "-c", "broken.yaml"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("at load"),
  });
  expect((await cli(["plugins", "-c", "broken.yaml"], { cwd })).stdout).toMatch(
    /broken +failed +broken.mjs +process +network +.*at load/,
  );
});

test("init refuses to overwrite", async () => {
  const cwd = project(FILES);
  expect(await cli(["init"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("already has conclave.yaml"),
  });
  expect(readFileSync(join(cwd, "conclave.yaml"), "utf8")).toBe(FILES["conclave.yaml"]);
});

test("long ids keep their digits, in an input file and in the config", async () => {
  const cwd = project({
    "conclave.yaml": "agents:\n  main: { use: ./main.mjs, config: { id: 12345678901234567892 } }",
    "main.mjs": "export default (input, ctx) => [input, ctx.config];",
    "input.json":
      '{"id":12345678901234567891,"share":0.12345678901234568,"n":9007199254740991,"mole":602200000000000000000,"say":"a \\" 12345678901234567891"}',
  });
  expect(JSON.parse((await cli(["run", "--input", "input.json", "--json"], { cwd })).stdout).output).toEqual([
    {
      id: "12345678901234567891",
      share: 0.12345678901234568,
      n: 9007199254740991,
      mole: 6.022e20,
      say: 'a " 12345678901234567891',
    },
    { id: "12345678901234567892" },
  ]);
});

test("an input that is not UTF-8 is refused", async () => {
  const cwd = project({ ...FILES, "input.json": Buffer.from('"café"', "latin1") });
  const stderr = expect.stringContaining("it is not UTF-8 text");
  expect(await cli(["run", "--input", "input.json"], { cwd })).toMatchObject({ code: 2, stderr });
});

test("what an inline plugin prints stays out of the results", async () => {
  const cwd = project({ ...FILES, "main.mjs": 'export default (text) => console.log("noise") ?? text;' });
  expect(await cli(["run", "hi"], { cwd })).toMatchObject({ stdout: "hi\n", stderr: expect.stringContaining("noise") });
});

test("a batch answers CSV rows as a pipe brings them, and Ctrl-C ends it while it waits", async () => {
  const { child, printed, exited } = spawnCli(["run", "--batch", "-", "--field", "text", "--json"], {
    cwd: project(FILES),
  });
  child.stdin.write("id,text\n1,first\n");
  await printed(/"first"/);
  child.stdin.write("2,second\n");
  await printed(/"second"/);
  child.kill("SIGINT");
  expect((await exited).code).toBe(1);
});

test("text is read as JSON only for an agent whose schema takes that and no text", async () => {
  const cwd = project({
    ...FILES,
    "conclave.yaml": `${FILES["conclave.yaml"]}\n  sum: { use: ./sum.mjs, isolation: inline }`,
    "sum.mjs": 'import { z } from "zod"; export default { input: z.array(z.number()), execute: ([a, b]) => a + b };',
  });
  expect((await cli(["run", "[1,2]", "--agent", "sum"], { cwd })).stdout).toBe("3\n");
  expect(lines((await cli(["run", "[1,2]", "--json"], { cwd })).stdout)).toMatchObject([{ output: "[1,2]" }]);
});

test("Ctrl-C before a batch's first row leaves its output as it was", async () => {
  const cwd = project({ ...FILES, "out.jsonl": "kept" });
  writeFiles(cwd, {
    "main.mjs":
      'process.on("newListener", (name) => name === "SIGTERM" && console.error("listening")); export default (x) => x;',
  });
  const { child, printed, exited } = spawnCli(["run", "--batch", "-", "--out", "out.jsonl"], { cwd });
  await printed(/listening/);
  child.kill("SIGINT");
  expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining("before its first row") });
  expect(readFileSync(join(cwd, "out.jsonl"), "utf8")).toBe("kept");
});

test.each([
  ["loading", 'throw new Error("no key")'],
  ["setup", 'export default { setup() { throw new Error("no key"); }, execute() {} }'],
])("an error in %s is shown once, and another plugin's is still logged", async (_, code) => {
  const cwd = project({
    "conclave.yaml": "{ plugins: { other: ./other.mjs }, agents: { main: ./main.mjs } }",
    "main.mjs": code,
    "other.mjs": 'throw new Error("no table")',
  });
  const { stderr } = await cli(["run", "hi"], { cwd });
  expect([stderr.match(/main.mjs:1: no key/g)?.length, stderr.match(/no table/g)?.length]).toEqual([1, 1]);
});

test("a .env that is not UTF-8 stops the command, since its token would be lost", async () => {
  const env = Buffer.from("\ufeffCONCLAVE_TOKEN=abc\r\n", "utf16le");
  const cwd = project({ "conclave.yaml": "agents: { main: calculator }", ".env": env });
  const stderr = "cannot read .env: it is not UTF-8 text\n";
  expect(await cli(["run", "1+1"], { cwd })).toMatchObject({ code: 2, stderr });
});
