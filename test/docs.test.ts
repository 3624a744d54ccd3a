import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { runPage } from "../scripts/run-page.mjs";
import { CLI, project, ROOT, start } from "./support.js";

const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page: string) => readFileSync(join(ROOT, page), "utf8");

test.each(PAGES.filter((page) => /^```\w+ title=/m.test(read(page))))(
  "the examples in %s print what they say",
  async (page) => {
    const dir = project({ "package.json": '{ "type": "module" }' });
    mkdirSync(join(dir, "bin"));
    symlinkSync(CLI, join(dir, "bin/conclave"));
    // The page on plugins installs packages of its own.
    if (!page.endsWith("plugins.md")) {
      mkdirSync(join(dir, "node_modules"));
      symlinkSync(ROOT, join(dir, "node_modules/conclave-agents"));
      symlinkSync(join(dir, "bin"), join(dir, "node_modules/.bin"));
    }
    const env = {
      ...process.env,
      PATH: join(dir, "bin") + delimiter + process.env.PATH,
      npm_config_offline: "true",
      npm_config_audit: "false",
    };
    await runPage(read(page), dir, env);
  },
  180_000,
);

test.each([
  ["prints something else", "$ echo one\ntwo\n"],
  ["prints more", "$ echo one; echo two\non...\n"],
  ["lacks a line between two gaps", "$ echo one\n...\ntwo\n...\n"],
  ["fails", "$ false\n...\n"],
  ["is a server that does not start", "$ false &\nready\n"],
])("a page is refused if a command %s", async (_, block) => {
  await expect(runPage(`\`\`\`console\n${block}\`\`\`\n`, project())).rejects.toThrow(/and not:|Command failed/);
});

test("the report tutorial reads ordinary amounts, and refuses those that could be misread", async () => {
  const [, code] = /title="totals.ts"\n(.*?)```/s.exec(read("docs/tutorials/weekly-report.md"))!;
  const app = await start({ agents: { main: join(project({ "totals.ts": code! }), "totals.ts") } });
  const total = (amount: unknown) => app.run([{ date: "2026-03-02", region: "North", amount }]);
  for (const amount of ["-20", "1200.500", "12.5000", "0.125", "59.970000000000006", 1200.5]) {
    expect((await total(amount)).output).toMatchObject({ revenue: Number(amount) });
  }
  for (const amount of ["1.200", "-12.200", "1,200", "", null]) {
    expect((await total(amount)).error).toMatchObject({ code: "INVALID_INPUT" });
  }
});

test("the README lists every page", () => {
  expect(PAGES.slice(1).filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});

test.each([...PAGES, "CHANGELOG.md", "test/README.md"])("the links in %s lead somewhere", (page) => {
  const anchors = (file: string) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
      heading!
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const prose = read(page).replace(/^```[\s\S]*?^```|`[^`\n]*`/gm, "");
  const broken = [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, file)) || (anchor && !anchors(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
