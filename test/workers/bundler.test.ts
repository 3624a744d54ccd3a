import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Bundler } from "../../dist/workers/code/bundle.js";
import { Credentials } from "../../dist/workers/code/credentials.js";
import { project, writeFiles } from "../support.js";

test("names that load together share a build, but one that loads after an edit gets the edit", async () => {
  const dir = project({ "plugin.ts": 'export default () => "before";' });
  const bundler = new Bundler(new Credentials(() => false));
  onTestFinished(() => bundler.close());
  const permissions = { read: [], spawn: false };
  const source: any = {
    file: join(dir, "plugin.ts"),
    root: dir,
    dir,
    lib: [],
    private: [],
    isolation: "process",
    permissions,
  };
  const together = [bundler.bundle(source), bundler.bundle(source)];
  // By then the build has read the file, and is waiting for the compiler to start.
  await nextTurn();
  writeFiles(dir, { "plugin.ts": 'export default () => "after";' });
  const [first, second, later] = await Promise.all([...together, bundler.bundle(source)]);
  expect(first).toBe(second);
  expect([first!.program.code.includes("before"), later!.program.code.includes("after")]).toEqual([true, true]);
});
