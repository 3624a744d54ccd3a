// tau2-bench's banking knowledge (Sierra, MIT). The second half needs ONNX Runtime; see .ci/steps/knowledge.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { project, ROOT, start } from "../../support.js";

const DATA = join(ROOT, "../shared/data/bank-knowledge");
/** SQLite's bm25() with Porter stems, on whole articles. */
const BASELINE = 0.208;

const scenarios: { text: string; relevant: string[] }[] = readFileSync(join(DATA, "queries.jsonl"), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

/** nDCG@10 of the sources of ten passages. A source that comes again earns nothing. */
async function score(model?: string): Promise<number> {
  const help = { use: "knowledge", config: { file: join(DATA, "documents.jsonl"), limit: 10, model } };
  const mini = { use: "local-embeddings", config: { model: "Xenova/all-MiniLM-L6-v2" } };
  const app = await start({ plugins: { help, ...(model && { mini }) } }, { dir: project() });
  const gain = (hits: boolean[]) => hits.reduce((sum, hit, rank) => sum + Number(hit) / Math.log2(rank + 2), 0);
  let total = 0;
  for (const { text, relevant } of scenarios) {
    const { output }: any = await app.run(text, { agent: "help" });
    const wanted = new Set(relevant);
    const ideal = gain([...wanted].slice(0, 10).map(() => true));
    total += gain(output.passages.map(({ source }: any) => wanted.delete(source))) / ideal;
  }
  console.log(`nDCG@10 with ${model ?? "no model"}: ${(total / scenarios.length).toFixed(3)}`);
  return total / scenarios.length;
}

it("matches BM25 by words alone", async () => {
  expect(await score()).toBeGreaterThanOrEqual(BASELINE);
});

it("beats BM25 with a model", { timeout: 900_000 }, async () => {
  expect(await score("mini")).toBeGreaterThan(BASELINE);
});
