import { readdirSync, readFileSync } from "node:fs";
import { context } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { startPlugins } from "./support.js";

const start = () =>
  startPlugins({ "p.ts": "export default (): number => 1" }, { p: { use: "./p.ts", isolation: "inline" } });
const children = () =>
  readdirSync("/proc/self/task").flatMap(
    (task) => readFileSync(`/proc/self/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );

test.runIf(process.platform === "linux")("the compiler's process ends with its app", async () => {
  const before = children();
  const { app } = await start();
  expect(children()).toHaveLength(before.length + 1);
  await app.close();
  expect(children()).toEqual(before);
});

test("closing an app breaks neither another that is compiling nor the host's own esbuild", async () => {
  const own = await context({ stdin: { contents: "hosts()" }, write: false });
  onTestFinished(() => own.dispose());
  const { app } = await start();
  const [{ run }] = await Promise.all([start(), app.close()]);
  expect(await run("p")).toMatchObject({ output: 1 });
  expect((await own.rebuild()).outputFiles[0]?.text).toContain("hosts()");
});
