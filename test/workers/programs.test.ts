import { text } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import type { Context } from "#protocol/index.js";
import { startPlugins } from "./support.js";

/** Runs its input as a shell script. */
const shell = {
  spawns: true,
  async execute(script: string, ctx: Context) {
    const { stdout, stderr, exited } = await ctx.spawn({ command: "sh", args: ["-c", script] });
    const [out, err, exit] = await Promise.all([text(stdout), text(stderr), exited]);
    return { out, err, ...exit };
  },
};

describe.runIf(process.platform === "linux")("a program from ctx.spawn", () => {
  it("reads only what its plugin is granted", async () => {
    const { run } = await startPlugins(
      { "data/a.txt": "granted", "private.txt": "private" },
      { sh: { use: shell, permissions: { read: ["./data"] } } },
    );
    expect((await run("sh", "cat data/a.txt private.txt")).output).toMatchObject({ out: "granted", code: 1 });
  });
});
