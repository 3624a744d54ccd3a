import { statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { cli, project, until } from "../support.js";
import { startPlugins } from "./support.js";

async function resultOf(files: Record<string, string> | string, settings: object = {}) {
  const { run } = await startPlugins(files, { p: { use: "./p.ts", ...settings } });
  const result = await run("p");
  return result.ok ? result.output : result.error;
}

test.each(["inline", "process", "wasm"])("what Node accepts in a module works %s", async (isolation) => {
  const files = {
    "p.ts": `import "./awaits.js"; import { early, unset, count, bump } from "./a.js";
      import { type Shape, Other, three } from "./types.ts";
      import Anonymous, { Both, OnlyType } from "./more.ts"; export type { OnlyType }; new Anonymous(Both.B);
      const exports = "mine";
      export default () => [exports, globalThis.awaited, early, typeof unset, bump(), count, three as Shape | Other];`,
    "types.ts": "export type Shape = number; export interface Other {} export const { three } = { three: 3 };",
    "more.ts":
      "export type OnlyType = 1; export enum Both { A } export enum Both { B = 1 } export default class extends Object {}",
    "awaits.js": "globalThis.awaited = await Promise.resolve(1);",
    "a.js":
      'export { early } from "./b.js"; function two() { return 2; } export { two }; export let one = 1, unset, count = one + 1; export const bump = () => ([count] = [count + 1]);',
    "b.js": 'import { two } from "./a.js"; export const early = two();',
  };
  expect(await resultOf(files, { isolation })).toEqual(["mine", 1, 2, "undefined", [3], 3, 3]);
});

test.each(["inline", "thread", "process", "wasm"])(
  "names that a CommonJS package exports only as it runs can be imported %s",
  async (isolation) => {
    const files = {
      "p.ts": 'import dep, { double } from "dep"; export default () => [double(2), dep.double(3)];',
      "node_modules/dep/package.json": "{}",
      "node_modules/dep/index.js":
        "(function (root) { root.exports = Object.assign(() => {}, { double: (n) => n * 2 }); })(module);",
    };
    expect(await resultOf(files, { isolation })).toEqual([4, 6]);
  },
);

test.each([
  ["list", "words"],
  ["dictionary", "Object.fromEntries(words.map((word) => [word, 1]))"],
])("a CommonJS package that is a long %s fits in a worker's memory", async (_, exported) => {
  const files = {
    "p.ts": 'import data from "dep"; export default () => Object.keys(data).length;',
    "node_modules/dep/package.json": "{}",
    "node_modules/dep/index.js": `const words = Array.from({ length: 275000 }, (_, n) => "w" + n); module.exports = ${exported};`,
  };
  expect(await resultOf(files, { isolation: "process" })).toBe(275000);
});

describe.each(["inline", "thread", "process"])("a plugin placed %s", (isolation) => {
  test("finds its own files and packages with createRequire and require.resolve", async () => {
    const files = {
      "p.ts": `import { createRequire } from "node:module";
        const require = createRequire(import.meta.url);
        export default () => require("./own.cjs");`,
      "own.cjs": 'module.exports = require("node:fs").readFileSync(require.resolve("dep"), "utf8");',
      "node_modules/dep/package.json": "{}",
      "node_modules/dep/index.js": "// dep",
    };
    expect(await resultOf(files, { isolation })).toBe("// dep");
  });

  test("can use the schemas that built-ins use", async () => {
    const code = 'import { duration } from "conclave-agents/schemas"; export default () => duration.parse("2s");';
    expect(await resultOf({ "p.ts": code }, { isolation })).toBe(2000);
  });
});

test("a name that a sandboxed plugin mentions must exist, and may be its own", async () => {
  const files = { "p.ts": "export default { config: (scope) => schema(scope), execute: () => 1 };" };
  files["p.ts"] += `import { z } from "zod";
    const schema = (scope) => z.object({ to: z.string().refine((name) => !scope.mention(name)) });`;
  expect(await resultOf(files, { config: { to: "p" } })).toBe(1);
  await expect(resultOf(files, { config: { to: "nobody" } })).rejects.toThrow(/nobody/);
});

test("a plugin's own package is readable, but not what is hidden in it", async () => {
  const files = {
    "kit/package.json": '{ "name": "kit", "type": "module", "main": "p.js" }',
    "kit/p.js": `import { readFileSync } from "node:fs";
      const read = (name) => { try { return readFileSync("kit/" + name, "utf8"); } catch (error) { return error.code; } };
      export default () => ["data/words", ".env", "data/.env"].map(read);`,
    "kit/data/words": "open",
    "kit/.env": "secret",
    "kit/data/.env": "secret",
  };
  expect(await resultOf(files, { use: "./kit" })).toEqual(["open", "ERR_ACCESS_DENIED", "ERR_ACCESS_DENIED"]);
});

test.each([
  ["a computed import", 'import("./other" + ".js")', 'read: ["./other.js"]'],
  ["Promise.any", 'Promise.any([import("node:fs").then((fs) => fs.readFileSync("other.js"))])', 'read: ["other.js"]'],
])("a denial met through %s names its grant, also in a project behind a link", async (_, code, grant) => {
  const dir = join(project({}), "link");
  symlinkSync(project({ "p.ts": `export default () => ${code};`, "other.js": "" }), dir);
  expect(await resultOf(dir)).toMatchObject({ code: "PERMISSION_DENIED", message: expect.stringContaining(grant) });
});

test("a granted NODE_EXTRA_CA_CERTS is found in the sandbox", async () => {
  vi.stubEnv("NODE_EXTRA_CA_CERTS", join(project({ "ca.pem": rootCertificates[0]! }), "ca.pem"));
  onTestFinished(() => void vi.unstubAllEnvs());
  const code = `import { createSecureContext } from "node:tls";
    export default () => { createSecureContext(); console.error("loaded"); };`;
  const permissions = { network: true, env: ["NODE_EXTRA_CA_CERTS"] };
  const { run, logs } = await startPlugins({ "p.ts": code }, { p: { use: "./p.ts", permissions } });
  await run("p");
  await until(() => JSON.stringify(logs).includes("loaded"));
  expect(JSON.stringify(logs)).not.toContain("Ignoring extra certs");
});

test("the folder for what workers learn is private", async () => {
  const { dir } = await startPlugins({ "p.ts": "export default () => 1;" }, { p: { use: "./p.ts" } });
  expect(statSync(join(dir, ".conclave")).mode & 0o777).toBe(0o700);
});

test("dates and numbers follow the host's time zone and locale, whose variables a sandbox does not show", async () => {
  const cwd = project({
    "conclave.yaml": "agents: { main: { use: ./p.js } }",
    "p.js": 'export default () => [new Date("2026-01-01T08:00"), (1234.5).toLocaleString(), process.env];',
  });
  const { stdout } = await cli(["run", "x", "--json"], { cwd, env: { TZ: "Asia/Shanghai", LC_ALL: "de_DE.UTF-8" } });
  expect(JSON.parse(stdout).output).toEqual(["2026-01-01T00:00:00.000Z", "1.234,5", {}]);
});

test("a library that looks in the home folder is given a private one", async () => {
  const cwd = project({
    "conclave.yaml": "agents: { main: { use: ./p.js } }",
    "p.js": 'import { homedir } from "node:os"; export default () => homedir();',
  });
  expect(JSON.parse((await cli(["run", "x", "--json"], { cwd })).stdout).output).toContain("conclave-home-");
});
