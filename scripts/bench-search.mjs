// Times searches and totals on a SQLite store of generated runs: node scripts/bench-search.mjs [runs]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createConclave } from "../dist/index.js";
import { fillWithRuns, first } from "./generated-runs.mjs";

const RUNS = Number(process.argv[2] ?? 1_000_000);

async function time(name, work) {
  const times = [];
  const before = process.cpuUsage();
  for (let round = 0; round < 5; round++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  const { user, system } = process.cpuUsage(before);
  const [, , median] = times.sort((a, b) => a - b);
  console.log(`${name.padEnd(56)} median ${median.toFixed(1)} ms, CPU ${((user + system) / 5000).toFixed(1)} ms`);
}

const dir = mkdtempSync(join(tmpdir(), "conclave-search-"));
const app = await createConclave({ store: "sqlite", agents: { main: () => 1 } }, { dir });
try {
  await fillWithRuns(await app.store(), RUNS);
  await app.run("hello", { user: "ada", conversation: "c" });
  const start = performance.now();
  await app.runs.totals();
  console.log(`indexing ${RUNS} runs from nothing took ${((performance.now() - start) / 1000).toFixed(1)} s`);

  const filters = [
    { user: "ada" },
    { conversation: "c" },
    { status: "failed" },
    { answeredBy: "desk5" },
    { label: "label5", decidedBy: "fallback" },
    { since: first, until: first + 3_600_000 },
    { words: "w1 w2" },
    { words: "A7" },
    { words: "absent" },
    { label: "label5", answeredBy: "desk6" },
  ];
  for (const filter of filters)
    await time(JSON.stringify(filter), () => app.runs.list({ ...filter, agents: ["main"] }));
  await time("totals of 28 days", () => app.runs.totals());
} finally {
  await app.close();
  rmSync(dir, { recursive: true });
}
