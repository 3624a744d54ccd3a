import { expect, test } from "vitest";
import { project, start } from "../support.js";
import { drain } from "./helpers.js";

const files = {
  "model.mjs": `export default async ({ messages }, ctx) => {
    const last = messages.at(-1);
    if (last.role === "user") return { toolCalls: [{ id: "a", name: last.content, arguments: "" }] };
    for (const piece of ["Got ", String(last.content)]) await ctx.write(piece);
    ctx.addUsage({ outputTokens: 2 });
    return { text: "Got " + last.content };
  }`,
  "seven.mjs": "export default () => 7",
  "crash.mjs": "export default () => process.exit(1)",
};

function startIn(isolation: string, tool: string) {
  const plugins = { llm: { use: "./model.mjs", isolation }, [tool]: { use: `./${tool}.mjs`, isolation } };
  return start({ plugins, agents: { main: { model: "llm", tools: [tool] } } }, { dir: project(files) });
}

test.each(["thread", "process", "wasm"])(
  "a model and a tool in a %s stream as they would inline",
  async (isolation) => {
    const { chunks, result } = await drain((await startIn(isolation, "seven")).stream("seven"));
    expect(result).toMatchObject({ output: "Got 7", usage: { outputTokens: 2 } });
    expect(chunks.map((chunk) => chunk.text ?? chunk.type)).toEqual(["tool-call", "tool-result", "Got ", "7"]);
  },
);

test("a tool whose process dies comes back to the model as an error", async () => {
  const app = await startIn("process", "crash");
  expect(await app.run("crash")).toMatchObject({ output: expect.stringContaining("Got Error (PLUGIN_CRASHED)") });
});
