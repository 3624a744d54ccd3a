// Times local-embeddings against transformers.js on the first texts of a file: node bench/embeddings.mjs ROWS
// First: npm install --no-save --ignore-scripts onnxruntime-node @huggingface/transformers
import { createRequire } from "node:module";
import { readRows } from "../dist/config/rows/index.js";
import { createConclave } from "../dist/index.js";

const [MODEL, COUNT, ROUNDS] = ["Xenova/all-MiniLM-L6-v2", 256, 5];

const texts = new Set();
for await (const row of readRows(process.argv[2], { columns: ["text"] })) {
  if (row.values && texts.add(row.values.text).size === COUNT) break;
}
const embed = [...texts];

const { pipeline } = createRequire(import.meta.url)("@huggingface/transformers");
const extract = await pipeline("feature-extraction", MODEL, { dtype: "fp32" });
async function inBatches(all, size) {
  for (let start = 0; start < all.length; start += size) {
    (await extract(all.slice(start, start + size), { pooling: "mean", normalize: true })).tolist();
  }
}

const app = await createConclave({ plugins: { main: { use: "local-embeddings", config: { model: MODEL } } } });
const byLength = embed.toSorted((a, b) => a.length - b.length);
const contenders = {
  async Conclave() {
    const result = await app.run({ embed }, { agent: "main" });
    if (!result.ok) throw new Error(result.error.message);
  },
  "transformers.js, one call": () => inBatches(embed, COUNT),
  "transformers.js, batches of 32": () => inBatches(embed, 32),
  "transformers.js, sorted batches of 32": () => inBatches(byLength, 32),
};

const best = {};
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, run] of Object.entries(contenders)) {
    const [started, before] = [performance.now(), process.cpuUsage()];
    await run();
    const { user, system } = process.cpuUsage(before);
    const { ms = Infinity, cpuMs = Infinity } = best[name] ?? {};
    best[name] = {
      ms: Math.round(Math.min(ms, performance.now() - started)),
      cpuMs: Math.round(Math.min(cpuMs, (user + system) / 1000)),
    };
  }
}
console.table(best);
await app.close();
