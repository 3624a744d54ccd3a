import { execFileSync, spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { project } from "./support.js";

function check(a: string) {
  const cwd = project({ "a.ts": a, "b.ts": 'import type { C } from "./c.js";', "c.ts": 'import "./a.js";' });
  execFileSync("git", ["init", "-q"], { cwd });
  return spawnSync(process.execPath, [resolve("scripts/check-cycles.mjs")], { cwd, encoding: "utf8" });
}

test.each([
  'import { b } from "./b.js";',
  'import type { B } from "./b.js";',
  'export * from "./b.js";',
  'export const load = () => import("./b.js");',
  'export type A = import("./b.js").B;',
  'export type A = typeof import("./b.js");',
])("the check finds a circle that is closed by %s", (line) => {
  expect(check(line)).toMatchObject({ status: 1, stderr: "circle: a.ts -> b.ts -> c.ts -> a.ts\n" });
});

test("the check passes an import that is only quoted", () => {
  expect(check("export const text = `import './b.js'`;").status).toBe(0);
});
