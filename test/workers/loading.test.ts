import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { project, ROOT, startProject, writeFiles } from "../support.js";
import { startPlugins } from "./support.js";

function pack(at: string, code: string, manifest = {}) {
  const fields = { version: "1.0.0", type: "module", exports: { import: "./index.js" }, ...manifest };
  return { [`${at}/package.json`]: JSON.stringify(fields), [`${at}/index.js`]: code };
}

describe.each(["inline", "process", "wasm"])("code placed %s", (isolation) => {
  test("keeps the meaning of ES modules, TypeScript and CommonJS", async () => {
    const { run, dir } = await startPlugins(
      {
        "p.ts": `#!/usr/bin/env node
          import type { Missing } from "./nowhere.js";
          import { Child, count, bump } from "./lib/index.js";
          import legacy, { named } from "./legacy.cjs";
          enum Colour { Red = 1 }
          const require = await Promise.resolve(late);
          import { late } from "./late";
          export default async (): Promise<Missing> => { bump();
            return [new Child().kind, count, legacy.named, named, Colour.Red, require, import.meta.url,
              (await import("./lazy.mjs")).default, await import("./absent.js").catch(() => "optional")]; };`,
        "lib/index.ts":
          'export * from "./base.ts"; export * from "./child.ts"; export function early() { return "!"; }',
        "lib/base.ts": 'export class Base { kind = "base"; } export let count = 0; export const bump = () => count++;',
        "lib/child.ts": `import { Base, early } from "./index.js";
          const mark = early(); export class Child extends Base { kind = this.kind + mark; }`,
        "legacy.cjs": 'exports.named = require("./inner").value;',
        "inner.js": 'module.exports = { value: "cjs" };',
        "late.ts": 'export const late = "hoisted";',
        "lazy.mjs": 'export default "lazy";',
      },
      { p: { use: "./p.ts", isolation } },
    );
    const url = pathToFileURL(join(dir, "p.ts")).href;
    expect(await run("p")).toMatchObject({ output: ["base!", 1, "cjs", "cjs", 1, "hoisted", url, "lazy", "optional"] });
  });

  test("finds packages that are its own, hoisted or linked", async () => {
    const code = 'import dep from "dep"; import linked from "@s/linked"; export default () => [dep, linked];';
    const dir = project({
      "a/p.js": code,
      "b/p.js": code,
      ...pack("a/node_modules/dep", 'export default "own";'),
      ...pack("node_modules/dep", 'export default "hoisted";'),
      ...pack("store/1/node_modules/linked", 'export { default } from "deep";', { dependencies: { deep: "1" } }),
      ...pack("store/2/deep", 'export default "deep";'),
    });
    mkdirSync(join(dir, "node_modules/@s"));
    symlinkSync("../../store/1/node_modules/linked", join(dir, "node_modules/@s/linked"));
    symlinkSync("../../2/deep", join(dir, "store/1/node_modules/deep"));
    const { run } = await startPlugins(dir, { a: { use: "./a/p.js", isolation }, b: { use: "./b/p.js", isolation } });
    expect(await run("a")).toMatchObject({ output: ["own", "deep"] });
    expect(await run("b")).toMatchObject({ output: ["hoisted", "deep"] });
  });

  test("is replaced on a reload when a file that it imports has changed", async () => {
    const app = await startProject({
      "conclave.yaml": `plugins: { main: { use: ./p.ts, isolation: ${isolation} } }`,
      "p.ts": 'import { word } from "./word.ts"; let calls = 0; export default () => word + ++calls;',
      "word.ts": 'export const word = "old";',
    });
    await app.run(null);
    await app.reload();
    expect(await app.run(null)).toMatchObject({ output: "old2" });
    writeFiles(app.dir, { "word.ts": 'export const word = "new";' });
    await app.reload();
    expect(await app.run(null)).toMatchObject({ output: "new1" });
  });
});

test("a worker that replaces a crashed one runs the code that was loaded, not a later edit", async () => {
  const files = {
    "p.js": 'import word from "./word.js"; export default (die) => (die ? process.exit(1) : word);',
    "word.js": 'export default "old";',
  };
  const { run, dir } = await startPlugins(files, { p: { use: "./p.js" } });
  writeFiles(dir, { "word.js": 'export default "new";' });
  await run("p", true);
  expect((await run("p", false)).output).toBe("old");
});

test("a plugin given by path runs in a child, top level included, and what it prints is logged", async () => {
  const code =
    'globalThis.leaked = true; console.log("loaded"); export default () => { console.error("called"); return process.pid; };';
  const { run, app, logs } = await startPlugins({ "p.js": code }, { p: { use: "./p.js" } });
  expect((await run("p")).output).not.toBe(process.pid);
  expect("leaked" in globalThis).toBe(false);
  await app.close();
  expect(logs.filter(({ plugin }) => plugin === "p")).toMatchObject([
    { level: "info", msg: "loaded" },
    { level: "warn", msg: "called" },
  ]);
});

test("a stack names the plugin's own file and line", async () => {
  const code =
    'import {\n  join } from "node:path";\ntype A = 1;\nexport default () => { throw new Error(join("a")); };';
  const { run, logs } = await startPlugins({ "p.ts": code }, { p: { use: "./p.ts" } });
  await run("p");
  expect(logs.find(({ stack }) => stack).stack).toContain("p.ts:4:");
});

test("an unchanged plugin starts no worker until it is called, and its references are still checked", async () => {
  const code = `console.log("loaded"); import { z } from "zod";
    export default { description: "Cached", execute: () => 1,
      config: (scope) => z.object({ to: z.string().refine((name) => !scope.reference(name)) }) };`;
  const plugins = { p: { use: "./p.js", config: { to: "other" } }, other: { use: () => 1 } };
  const { dir, app } = await startPlugins({ "p.js": code }, plugins);
  await app.close();
  expect(existsSync(join(dir, ".conclave/plugins"))).toBe(true);

  const again = await startPlugins(dir, plugins);
  expect((await again.app.describe("p")).description).toBe("Cached");
  await again.app.close();
  expect(again.logs.map(({ msg }) => msg)).not.toContain("loaded");
  await expect(startPlugins(dir, { p: plugins.p })).rejects.toThrow(/config\.to.*other/);
});

test("a plugin fails to load, with the reason, if the supervisor's own module is broken", () => {
  const cwd = project({ "conclave.yaml": "plugins: { main: ./p.js }", "p.js": "export default () => 1;" });
  const copy = project();
  for (const part of ["dist", "package.json"]) cpSync(join(ROOT, part), join(copy, part), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  writeFiles(copy, { "dist/workers/runners/supervisor.js": 'throw new Error("damaged");' });
  const { stderr } = spawnSync(process.execPath, [join(copy, "dist/cli/main.js"), "check"], { cwd, timeout: 25_000 });
  expect(String(stderr)).toMatch(/"main" failed to load: .*could not be started: damaged/);
});
