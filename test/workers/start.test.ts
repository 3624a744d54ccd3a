import { expect, test } from "vitest";
import { startPlugins } from "./support.js";

test("a child keeps the heap limit that it was started with", async () => {
  const code = `import v8 from "node:v8";
    export default () => {
      let kept = [];
      // Collections must not bring the default limit back.
      for (let i = 0; i < 3e6; i++) kept[i % 1e5] = { i };
      return v8.getHeapStatistics().heap_size_limit / 2 ** 20;
    };`;
  const { run } = await startPlugins({ "heap.mjs": code }, { heap: { use: "./heap.mjs", maxMemory: "100MB" } });
  const { output } = await run("heap");
  // The young generation takes three semi-spaces of 8 MB.
  expect(output).toBe(124);
});

test("long inputs that arrive in several reads reach a child whole", async () => {
  const { run } = await startPlugins({ "echo.mjs": "export default (input) => input" }, { echo: "./echo.mjs" });
  const inputs = ["a", "é", "語", "😀"].map((letter, i) => letter.repeat(70_001 + i));
  const results = await Promise.all([...inputs, "short"].map((input) => run("echo", input)));
  expect(results.map(({ output }) => output)).toEqual([...inputs, "short"]);
});
