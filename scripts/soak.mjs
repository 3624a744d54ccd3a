// Runs every mode, placement and feature under steady load, with a reload every few seconds, and checks that nothing piles up.
// Usage: node --expose-gc scripts/soak.mjs [SECONDS], on Linux. It stops by itself, after ten minutes by default.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { deploy } from "./soak/deployment.mjs";
import { featuresOf, runMode } from "./soak/work.mjs";

const SECONDS = Number(process.argv[2] ?? 600);
const SAMPLES = 10;
/** One every three seconds. */
const RELOADS = SAMPLES * Math.ceil(SECONDS / 3 / SAMPLES);
const LANES = { modes: 12, features: 4 };

const deployment = await deploy();
const { app, edit } = deployment;
const features = Object.entries(featuresOf(deployment));
const done = { modes: 0, features: 0 };

/** Each lane of features has its own users, so that no two are in one conversation. */
const WORK = {
  modes: () => runMode(app, done.modes++),
  features(lane) {
    const n = done.features++;
    const [name, use] = features[n % features.length];
    return use(n, `user${lane}`).catch((cause) => Promise.reject(new Error(`${name} failed`, { cause })));
  },
};

async function load(sample) {
  let isOver = false;
  async function repeat(kind, lane) {
    while (!isOver) await WORK[kind](lane);
  }
  async function reloadOften() {
    for (let reload = 0; reload < RELOADS / SAMPLES; reload++) {
      edit(`${sample}.${reload}`);
      const [changes] = await Promise.all([app.reload(), sleep((SECONDS * 1000) / RELOADS)]);
      // A serial plugin is set up once more after a reload, and may have read the next edit by itself.
      assert.match(changes.replaced.join(), /^child(,serial)?$/);
    }
    isOver = true;
  }
  const lanes = Object.entries(LANES).flatMap(([kind, length]) => Array.from({ length }, (_, i) => repeat(kind, i)));
  await Promise.all([reloadOften(), ...lanes]);
}

const samples = [];
try {
  for (let sample = 0; sample < SAMPLES; sample++) {
    await load(sample);
    // By then idle connections have closed, and the last retraining has ended.
    await sleep(6000);
    globalThis.gc();
    const { heapUsed, rss } = process.memoryUsage();
    samples.push({
      ...done,
      heapMB: Math.round(heapUsed / 2 ** 20 / 0.1) / 10,
      rssMB: Math.round(rss / 2 ** 20),
      descriptors: readdirSync("/proc/self/fd").length,
    });
    console.log(JSON.stringify(samples.at(-1)));
  }
  assert.ok(deployment.firings() > SECONDS / 10, "the schedule stopped firing");
} finally {
  await deployment.close();
}

// The first samples include compiling and filling caches.
const [settled, last] = [samples[4], samples.at(-1)];
assert.ok(last.heapMB <= settled.heapMB * 1.1, "the heap grew");
assert.ok(last.descriptors <= Math.max(...samples.slice(0, 5).map((each) => each.descriptors)), "descriptors piled up");
console.log(
  `${done.modes} runs, ${done.features} uses of ${features.length} features and ${RELOADS} reloads, with none lost`,
);
