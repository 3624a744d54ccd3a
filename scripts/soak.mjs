// Runs every mode and placement under steady load, with a reload every few seconds, and checks that nothing piles up.
// Usage: node --expose-gc scripts/soak.mjs [SECONDS], on Linux. It stops by itself, after ten minutes by default.
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createConclave } from "../dist/index.js";

const SECONDS = Number(process.argv[2] ?? 600);
const RELOADS = 200;
const SAMPLES = 10;

const dir = mkdtempSync(join(tmpdir(), "conclave-soak-"));
const edit = (file, n) =>
  writeFileSync(join(dir, file), `export default async (input) => input.question ?? input; // ${n}`);
edit("edited.ts", 0);
edit("stable.ts", 0);

const model = ({ messages }) => {
  const { role, content } = messages.at(-1);
  return role === "tool"
    ? { text: content }
    : { text: "", toolCalls: [{ id: "1", name: "child", arguments: JSON.stringify({ input: content }) }] };
};
const app = await createConclave(
  {
    store: "sqlite",
    retention: "5s",
    logLevel: "error",
    plugins: {
      model,
      child: { use: "./edited.ts", middleware: ["retry"] },
      serial: { use: "./edited.ts", concurrency: "serial" },
      thread: { use: "./stable.ts", isolation: "thread" },
      wasm: { use: "./stable.ts", isolation: "wasm" },
      stuck: (_, ctx) => new Promise((resolve) => ctx.onAbort(resolve)),
    },
    agents: {
      router: { mode: "router", routes: { child: { match: ["[0-4]$"] } }, fallback: "wasm" },
      debate: { mode: "debate", members: ["child", "thread", "wasm"] },
      agent: { model: "model", tools: ["child"] },
      pipeline: { mode: "pipeline", stages: ["router", "serial", "debate"] },
    },
  },
  { dir },
);

const AGENTS = ["router", "debate", "agent", "pipeline"];
let runs = 0;
async function runOne() {
  const n = runs++;
  if (n % 101 === 0) return assert.equal((await app.run(n, { agent: "stuck", timeout: 5 })).error.code, "TIMEOUT");
  const options = { agent: AGENTS[n % 4], record: n % 3 === 0, conversation: n % 5 === 0 ? `c${n % 100}` : undefined };
  const result = await (n % 7 ? app.run(`text ${n}`, options) : app.stream(`text ${n}`, options).result);
  assert.equal(result.output, `text ${n}`, JSON.stringify(result));
}

const samples = [];
try {
  for (let sample = 0; sample < SAMPLES; sample++) {
    let isOver = false;
    const lanes = Array.from({ length: 16 }, async () => {
      while (!isOver) await runOne();
    });
    for (let reload = 0; reload < RELOADS / SAMPLES; reload++) {
      edit("edited.ts", `${sample}.${reload}`);
      const [changes] = await Promise.all([app.reload(), sleep((SECONDS * 1000) / RELOADS)]);
      assert.deepEqual(changes.replaced, ["child", "serial"]);
    }
    isOver = true;
    await Promise.all(lanes);
    await sleep(500);
    globalThis.gc();
    const { heapUsed, rss } = process.memoryUsage();
    samples.push({
      runs,
      heapMB: Math.round(heapUsed / 2 ** 20 / 0.1) / 10,
      rssMB: Math.round(rss / 2 ** 20),
      descriptors: readdirSync("/proc/self/fd").length,
    });
    console.log(samples.at(-1));
  }
} finally {
  await app.close();
  rmSync(dir, { recursive: true, force: true });
}

// The first samples include compiling and filling caches.
const [settled, last] = [samples[2], samples.at(-1)];
assert.ok(last.heapMB <= settled.heapMB * 1.1, "the heap grew");
assert.ok(last.descriptors <= settled.descriptors, "descriptors piled up");
console.log(`${runs} runs and ${RELOADS} reloads, with none lost`);
