import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, start } from "../support.js";

const report = { title: "Sales", blocks: [{ type: "text", text: "Up." }] };

async function app(use: string, config: object, files = {}) {
  const dir = project(files);
  return Object.assign(await start({ store: "memory", agents: { main: { use, config } } }, { dir }), { dir });
}

test("writes the files that its config names, and nothing else", async () => {
  const writer = await app("report", { html: "out/r.html", markdown: "out/r.md" });
  const { output } = await writer.run(report);
  expect(readFileSync(output.markdown, "utf8")).toBe("# Sales\n\nUp.\n");
  expect(readFileSync(output.html, "utf8")).toContain("<h1>Sales</h1>");
  expect(await writer.run({ ...report, html: "other.html" })).toMatchObject({ error: { code: "INVALID_INPUT" } });
  expect(readdirSync(writer.dir, { recursive: true }).sort()).toEqual(["out", "out/r.html", "out/r.md"]);
});

test("with no file configured, the texts are the output", async () => {
  const writer = await app("report", {});
  expect(await writer.run(report)).toMatchObject({ output: { markdown: "# Sales\n\nUp.\n" } });
  expect(readdirSync(writer.dir)).toEqual([]);
});

test("a run's id cannot move a report out of its folder", async () => {
  const writer = await app("report", { markdown: "out/{run}/r.md" });
  const { output } = await writer.run(report, { runId: "a.." });
  expect(output.markdown).toBe(join(writer.dir, "out/a%002e%002e/r.md"));
});

test.each([
  ["out/{run}.md", "batch.17", "out/batch.17.md"],
  ["out/{run}.md", "отчёт-週報", "out/отчёт-週報.md"],
  ["out/{run}.md", ".hidden/$&", "out/%002ehidden%002f%0024%0026.md"],
  ["{run}", "conclave.yaml", "conclave%002eyaml"],
])("in %s, the id %s gives %s", async (markdown, runId, path) => {
  const writer = await app("report", { markdown });
  expect((await writer.run(report, { runId })).output.markdown).toBe(join(writer.dir, path));
});

test.each(["報", "a", "/", "𠮷"])("long ids of %s that differ only at their ends get a file each", async (letter) => {
  const writer = await app("report", { markdown: "out/weekly-{run}.md" });
  for (const end of "12") expect((await writer.run(report, { runId: letter.repeat(255) + end })).ok).toBe(true);
  expect(readdirSync(join(writer.dir, "out"))).toHaveLength(2);
});

test("a row of the wrong length is refused with its place", async () => {
  const blocks = [{ type: "table", columns: ["a", "b"], rows: [[1, 2], [3]] }];
  const { error } = await (await app("report", {})).run({ title: "T", blocks });
  expect(error.message).toContain("blocks.0.rows.1: has 1 cells for 2 columns");
});

test("a file that cannot be written is named, and no draft is left", async () => {
  const writer = await app("report", { html: "taken" }, { "taken/file": "" });
  expect((await writer.run(report)).error.message).toContain(`cannot write ${join(writer.dir, "taken")}`);
  expect(readdirSync(writer.dir)).toEqual(["taken"]);
});

test("rows reads the file in its config, whatever the input names", async () => {
  const reader = await app(
    "rows",
    { file: "a.csv", columns: ["text"] },
    { "a.csv": "Text,n\nhi,1\n", "b.csv": "text\nno" },
  );
  expect(await reader.run({ file: "b.csv" })).toMatchObject({ output: [{ text: "hi", n: "1" }] });
});

test("a bad row fails with its line, or under skip is logged and left out", async () => {
  const files = { "a.jsonl": '{"n":1}\n{oops\n{"n":3}\n' };
  const strict = await app("rows", { file: "a.jsonl" }, files);
  expect((await strict.run(null)).error.message).toContain("a.jsonl, line 2");
  const lenient = await app("rows", { file: "a.jsonl", onError: "skip" }, files);
  expect(await lenient.run(null)).toMatchObject({ output: [{ n: 1 }, { n: 3 }] });
  expect(JSON.stringify(lenient.logs)).toContain("line 2");
});

test("with dir, the input names a file of rows inside that folder, and no other", async () => {
  const rows = "text\nhi\n";
  const files = { "in/sub/a.csv": rows, "in/.env": rows, "inner/b.csv": rows, "c.csv": rows };
  const reader = await app("rows", { dir: "in" }, files);
  symlinkSync("../c.csv", join(reader.dir, "in/link.csv"));
  expect(await reader.run("sub/a.csv")).toMatchObject({ output: [{ text: "hi" }] });
  expect(await reader.run("absent.csv")).toMatchObject({ error: { code: "INVALID_INPUT" } });
  for (const name of [
    "../c.csv",
    "../inner/b.csv",
    "../absent.csv",
    join(reader.dir, "c.csv"),
    "link.csv",
    ".env",
    "-",
  ]) {
    expect(await reader.run(name), name).toMatchObject({ error: { code: "PERMISSION_DENIED" } });
  }
});
