// Needs ONNX Runtime and the hub; see .ci/steps/knowledge.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, it } from "vitest";
import { modelFolder } from "#plugins/embeddings/hub.js";
import { dot } from "#plugins/search/vector-index.js";
import { cli, project, ROOT, start, writeFiles } from "../../support.js";

const MODEL = "Xenova/all-MiniLM-L6-v2";

async function open(model = MODEL, dir = project()) {
  const plugins = {
    mini: { use: "local-embeddings", config: { model } },
    recall: { use: "recall", config: { model: "mini", limit: 1 } },
  };
  const app = await start({ plugins }, { dir });
  const run = (input: unknown, options = {}): Promise<any> => app.run(input, { agent: "mini", ...options });
  return { run, embed: async (...embed: string[]): Promise<number[][]> => (await run({ embed })).output.vectors };
}

it("gives each text the same vector alone, in a batch and beside other calls", async () => {
  const { embed } = await open();
  const texts = [
    "This is an example sentence",
    "",
    "我的订单 🙂",
    "long ".repeat(50_000),
    "This is an example sentence",
  ];
  const together = await embed(...texts);
  const apart = (await Promise.all(texts.map((text) => embed(text)))).flat();
  for (const [i, vector] of together.entries()) expect(dot(vector, apart[i]!)).toBeCloseTo(1, 4);
  expect(together[0]!.slice(0, 3)).toEqual([0.0677, 0.0635, 0.0487].map((x) => expect.closeTo(x, 3)));
  expect(await embed()).toEqual([]);
});

it("serves recall from a folder, and goes on after a call is cancelled", async () => {
  const folder = await modelFolder(MODEL, undefined, { log: console as any, signal: new AbortController().signal });
  const { run } = await open(folder);
  const ana = { agent: "recall", user: "ana" };
  for (const text of ["I have a kitten", "I moved to Lisbon"]) await run({ op: "remember", text }, ana);
  const many = Array.from({ length: 50_000 }, (_, i) => `text ${i}`);
  expect(await run({ embed: many }, { signal: AbortSignal.timeout(100) })).toMatchObject({ ok: false });
  expect((await run({ op: "search", text: "any pets?" }, ana)).output.memories).toMatchObject([
    { text: "I have a kitten" },
  ]);
});

it("lets the process exit in the middle of a batch", () => {
  const program = `import { createConclave } from "conclave-agents";
    const app = await createConclave({ plugins: { mini: { use: "local-embeddings", config: { model: "${MODEL}" } } } });
    await app.run({ embed: ["warm"] }, { agent: "mini" });
    app.run({ embed: Array.from({ length: 2000 }, (_, i) => "some words ".repeat(30) + i) }, { agent: "mini" });
    setTimeout(() => process.exit(0), 300);`;
  expect(spawnSync(process.execPath, ["--input-type=module", "-e", program], { cwd: ROOT }).status).toBe(0);
});

it("names what a model's folder lacks", async () => {
  const dir = project();
  writeFiles(dir, { "model/config.json": "{}" });
  const { run } = await open("model", dir);
  expect((await run({ embed: ["a"] })).error.message).toContain("it has no tokenizer_config.json");
});

it("lets the support example find an article that shares no word with the question", async () => {
  const args = ["run", "-c", join(ROOT, "examples/support/conclave.yaml"), "--agent", "help", "I lost my credentials"];
  expect((await cli(args, { env: { EMBEDDING_MODEL: MODEL } })).stdout).toContain("Forgot password");
});
