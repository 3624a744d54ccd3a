// Runs one contender on one kind of work, in a process of its own, so that none pays for another's hooks or heap.
import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { hold, WORK } from "./work.mjs";

const WAITING_RUNS = 2000;

const [name, work, settings] = process.argv.slice(2);
const contender = await import(`./contenders/${name}.mjs`);
const run = await contender[work](JSON.parse(settings));
const { input, expected } = WORK[work];
let count = 0;

/** A field-by-field comparison, which costs far less than the fastest run. The slow one only words the error. */
function check(n, output) {
  const right = expected(n);
  const isRight = typeof right === "string" ? output === right : output.n === right.n && output.text === right.text;
  if (!isRight) deepStrictEqual(output, right);
}

async function time({ concurrency, duration }) {
  const [start, first] = [performance.now(), count];
  const latencies = [];
  const lane = async () => {
    for (let before = start; before - start < duration; ) {
      const n = count++;
      check(n, await run(input(n)));
      const after = performance.now();
      if (n % 8 === 0) latencies.push(after - before);
      before = after;
    }
  };
  await Promise.all(Array.from({ length: concurrency }, lane));
  const rate = ((count - first) * 1000) / (performance.now() - start);
  return { rate, p50: latencies.sort((a, b) => a - b)[latencies.length >> 1] * 1000 };
}

/** The median of single runs, each after a `reset` that is not timed. */
async function timeFromCold({ duration }) {
  const times = [];
  for (const end = performance.now() + duration; performance.now() < end; ) {
    await run.reset?.();
    const [n, start] = [count++, performance.now()];
    check(n, await run(input(n)));
    times.push(performance.now() - start);
  }
  return { milliseconds: times.sort((a, b) => a - b)[times.length >> 1] };
}

async function weigh() {
  const { promise, resolve } = Promise.withResolvers();
  Object.assign(hold, { arrived: 0, released: promise });
  const heap = () => globalThis.gc() ?? process.memoryUsage().heapUsed;
  const before = heap();
  const runs = Array.from({ length: WAITING_RUNS }, (_, n) => run(input(n)));
  while (hold.arrived < WAITING_RUNS) await sleep(10);
  const bytes = (heap() - before) / WAITING_RUNS;
  resolve();
  for (const [n, output] of (await Promise.all(runs)).entries()) check(n, output);
  return { kilobytes: bytes / 1024 };
}

const measure = { waiting: weigh, coldStart: timeFromCold }[work] ?? time;
process.on("message", async (request) => process.send(await measure(request)));
process.on("disconnect", async () => {
  await run.close?.();
  process.exit();
});
process.send("ready");
