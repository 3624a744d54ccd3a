// The router's figures with MiniLM, which needs ONNX Runtime; see .ci/steps/router-embeddings.
import { createConclave } from "conclave-agents";
import { afterAll, expect, test, vi } from "vitest";
import { project } from "../../support.js";
import { draw, measure, offTopic, type Row, report, routerOf, rowsOf, withUnknown } from "./measure.js";

vi.setConfig({ testTimeout: 600_000 });
const [train, banking] = [await rowsOf("banking77/train.csv"), await rowsOf("banking77/test.csv")];
const exam = offTopic(await rowsOf("mmlu-pro/sample300-with-text.jsonl"));

const mini = { use: "local-embeddings", config: { model: "Xenova/all-MiniLM-L6-v2" } };
const model = await createConclave({ plugins: { mini } });
afterAll(() => model.close());

/** Each text is embedded once, however many routers ask for it. */
const known = new Map<string, number[]>();
async function encoder({ embed }: { embed: string[] }) {
  const missing = embed.filter((text) => !known.has(text));
  const { vectors = [] }: any = missing.length > 0 ? await model.request("mini", { embed: missing }) : {};
  for (const [i, text] of missing.entries()) known.set(text, vectors[i]);
  return { vectors: embed.map((text) => known.get(text)) };
}

async function scored(examples: Row[], rows: Row[], dir = project()) {
  await encoder({ embed: rows.map(({ text }) => text) });
  return measure(await routerOf(examples, encoder, dir), rows);
}

test.each([
  [5, 77.8],
  [10, 85.2],
])("BANKING77 from %d examples a label", async (count, least) => {
  const runs = [];
  for (const seed of [1, 2, 3, 4, 5]) {
    // To save time each draw is scored on its own fifth of the rows, unless EVERY_ROW is set.
    const rows = [...banking, ...exam].filter((_, i) => process.env.EVERY_ROW || i % 5 === seed - 1);
    runs.push(await scored(draw(train, count, seed), rows));
  }
  const { right, routed } = report(`BANKING77, ${count} a label`, ...runs);
  expect(right).toBeGreaterThan(least);
  expect(right - routed).toBeLessThan(5);
});

test("BANKING77", async () => {
  expect(report("BANKING77", await scored(train, [...banking, ...exam])).right).toBeGreaterThan(93.3);
});

test("BANKING77 with a quarter of its labels unknown", async () => {
  const runs = [];
  for (const seed of [1, 2, 3]) runs.push(await scored(...withUnknown(train, banking, seed)));
  expect(report("75% known", ...runs).f1).toBeGreaterThan(60);
});

test("CLINC150", async () => {
  const { routed, caught } = report(
    "CLINC150",
    await scored(await rowsOf("clinc150/train.jsonl"), await rowsOf("clinc150/val.jsonl")),
  );
  expect(routed).toBeGreaterThan(95);
  expect(caught).toBeGreaterThan(85);
});
