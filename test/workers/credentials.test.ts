import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../support.js";
import { startPlugins } from "./support.js";

const KEY = `sk-${"a1".repeat(16)}`;
const PASSWORD = "correct horse battery";
const vault = (password = PASSWORD) => ({ use: () => null, config: { password } });

describe.each(["process", "wasm"])("%s", (isolation) => {
  test.each([
    ["import", "p.ts", `import key from "./keys.js"; export default () => key;`],
    ["re-export", "p.ts", `import { key } from "./again"; export default () => key;`],
    ["import()", "p.ts", `export default async () => (await import("./keys.js")).default;`],
    ["require", "p.cjs", `module.exports = () => require("./keys.js");`],
  ])("a file with a credential needs read, by %s", async (_, file, code) => {
    const files = {
      [file]: code,
      "keys.js": `module.exports = "${KEY}";`,
      "again.ts": `export { default as key } from "./keys.js";`,
    };
    const p = { use: `./${file}`, isolation };
    const { run } = await startPlugins(files, { p, granted: { ...p, permissions: { read: ["./keys.js"] } } });
    expect((await run("p")).error.message).toContain(
      'keys.js, which holds a credential; to allow it, set permissions: { read: ["./keys.js"] }',
    );
    expect((await run("granted")).output).toBe(KEY);
  });

  test.each([
    [PASSWORD, `export default "postgres://u:${PASSWORD}@db";`, false],
    ["test", `export default "test";`, false],
    ["test", `export default /a/.test("a");`, true],
  ])("the deployment's secret %j in %j", async (password, keys, ok) => {
    const files = { "p.ts": `import key from "./keys"; export default () => key;`, "keys.ts": keys };
    const { run } = await startPlugins(files, { p: { use: "./p.ts", isolation }, vault: vault(password) });
    expect((await run("p")).ok).toBe(ok);
  });
});

test("a computed import finds no credential in the plugin's own folder, or in a linked package", async () => {
  const dir = project({
    "plugins/p/manifest.json": '{ "name": "p", "entry": "p.mjs" }',
    "plugins/p/p.mjs": `import "shared"; export default async (path) => (await import(path)).default;`,
    "plugins/p/keys.mjs": `export default "${KEY}";`,
    "plugins/p/data/keys.json": JSON.stringify(PASSWORD),
    "plugins/p/data/plain.json": '"plain"',
    "shared/package.json": '{ "name": "shared", "main": "index.mjs" }',
    "shared/index.mjs": 'export default "shared";',
    "shared/keys.mjs": `export default "${KEY}";`,
  });
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(join(dir, "shared"), join(dir, "node_modules/shared"));
  const { run } = await startPlugins(dir, { vault: vault() }, { discover: { folders: ["./plugins"] } });
  expect(await run("p", "./data/plain.json")).toMatchObject({ output: "plain" });
  expect(await run("p", "shared")).toMatchObject({ output: "shared" });
  for (const path of ["./keys.mjs", "./data/keys.json", "../../shared/keys.mjs"]) {
    expect((await run("p", path)).error?.code).toBe("PERMISSION_DENIED");
  }
  expect((await run("p", "shared/keys.mjs")).ok).toBe(false);
});
