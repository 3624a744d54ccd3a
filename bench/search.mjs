// Times `knowledge` and `recall` through app.run: node bench/search.mjs [passages] [URL of PostgreSQL or NATS]
// With a URL it times `recall` alone, and leaves its records there, so give it a server to throw away.
// The words are drawn by Zipf's law, and the vectors are random, so no model's time is counted.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createConclave } from "../dist/index.js";

const count = Number(process.argv[2] ?? 100_000);
const url = process.argv[3];
const word = () => `w${Math.floor(30_000 ** Math.random())}`;
const sentence = (length) => Array.from({ length }, word).join(" ");
const vector = () => Array.from({ length: 384 }, () => Math.random() - 0.5);
const embedder = { use: ({ embed }) => ({ vectors: embed.map(vector) }) };
const passages = Array.from({ length: count }, () => sentence(40));

async function time(work) {
  const started = performance.now();
  const result = await work();
  if (result?.ok === false) throw new Error(result.error.message);
  return performance.now() - started;
}

async function report(name, search) {
  const first = await time(() => search(sentence(8)));
  const times = [];
  for (let i = 0; i < 40; i++) times.push(await time(() => search(sentence(8))));
  times.sort((a, b) => a - b);
  console.log(
    `${name}: first ${first.toFixed(0)} ms, median ${times[20].toFixed(1)} ms, p90 ${times[36].toFixed(1)} ms`,
  );
}

for (const model of [undefined, "embedder"]) {
  const dir = mkdtempSync(join(tmpdir(), "conclave-search-"));
  const name = `search_${Date.now()}`;
  const shared = url?.startsWith("nats")
    ? { use: "nats", config: { url, namespace: name } }
    : { use: "postgres", config: { url, schema: name } };
  const store = url ? shared : "sqlite";
  const open = (plugin) => createConclave({ store, plugins: { embedder, main: plugin } }, { dir });
  const run = (app, input) => app.run(input, { agent: "main", user: "ana", record: false });
  const by = model ? "words and vectors" : "words";

  if (!url) {
    writeFileSync(join(dir, "rows.jsonl"), passages.map((text) => JSON.stringify({ text })).join("\n"));
    let app;
    const indexing = await time(async () => {
      app = await open({ use: "knowledge", config: { file: "rows.jsonl", model } });
    });
    await report(`knowledge by ${by} (start ${indexing.toFixed(0)} ms)`, (text) => run(app, text));
    await app.close();
  }

  const app = await open({ use: "recall", config: { model } });
  for (let start = 0; start < count; start += 500) {
    await Promise.all(passages.slice(start, start + 500).map((text) => run(app, { op: "remember", text })));
  }
  await report(`recall by ${by}`, (text) => run(app, { op: "search", text }));
  await app.close();
  rmSync(dir, { recursive: true });
}
