import { execSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { CLI, project, ROOT, writeFiles } from "./support.js";

const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page: string) => readFileSync(join(ROOT, page), "utf8");

// A block with a title is a file, and a console block is commands with what they print.
test.each(PAGES.filter((page) => /^```\w+ title=/m.test(read(page))))(
  "the examples in %s print what they say",
  (page) => {
    const dir = project({ "package.json": '{ "type": "module" }' });
    mkdirSync(join(dir, "bin"));
    symlinkSync(CLI, join(dir, "bin/conclave"));
    // The page on plugins installs packages of its own.
    if (!page.endsWith("plugins.md")) {
      mkdirSync(join(dir, "node_modules"));
      symlinkSync(ROOT, join(dir, "node_modules/conclave-agents"));
    }
    const env = {
      ...process.env,
      PATH: join(dir, "bin") + delimiter + process.env.PATH,
      npm_config_offline: "true",
      npm_config_audit: "false",
    };
    let commands = 0;
    for (const [, language, title, body] of read(page).matchAll(/^```(\w+)(?: title="(.+)")?\n([\s\S]*?)^```/gm)) {
      if (title) writeFiles(dir, { [title]: body! });
      for (const [, command, printed] of language === "console" ? body!.matchAll(/^\$ (.*)\n((?:[^$].*\n)*)/gm) : []) {
        expect(execSync(command!, { cwd: dir, env, encoding: "utf8", stdio: "pipe" }), command).toBe(printed);
        commands++;
      }
    }
    expect(commands).toBeGreaterThan(0);
  },
);

test.each(PAGES)("the links in %s lead somewhere", (page) => {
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
