import { describe, expect, test } from "vitest";
import { startPlugins } from "./support.js";

describe.each(["inline", "thread", "process", "wasm"])("the startTimeout of a plugin placed %s", (isolation) => {
  test.each([
    ["is the config's, though the plugin asks for longer", 600_000, { startTimeout: 1500 }, 1500],
    ["is the plugin's own if the config has none", 50, {}, 50],
  ])("%s", async (_, own, settings, limit) => {
    const code = `export default { defaults: { startTimeout: ${own} }, setup: () => new Promise(() => {}), execute() {} };`;
    const { run } = await startPlugins({ "p.js": code }, { p: { use: "./p.js", isolation, ...settings } });
    expect((await run("p")).error.message).toContain(`took longer than ${limit} ms (startTimeout)`);
  });
});

describe.each(["thread", "process"])("a plugin placed %s that is idempotent by its own default", (isolation) => {
  test.each([
    ["has a call run again after a crash", {}, { output: 2 }],
    ["has not, if the config says otherwise", { idempotent: false }, { error: { code: "PLUGIN_CRASHED" } }],
  ])("%s", async (_, settings, expected) => {
    const code = `export default { defaults: { idempotent: true },
      async execute(_, ctx) { const tries = await ctx.request("count"); return tries > 1 ? tries : process.exit(1); } };`;
    let tries = 0;
    const p = { use: "./p.js", isolation, permissions: { call: ["count"] }, ...settings };
    const { run } = await startPlugins({ "p.js": code }, { p, count: { use: () => ++tries, idempotent: true } });
    expect(await run("p")).toMatchObject(expected);
  });
});
