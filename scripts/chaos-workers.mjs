// Makes 10,000 calls while it kills 200 of its own workers, then checks that nothing was lost, doubled or left behind.
// Linux only, as it reads /proc. Usage: node scripts/chaos-workers.mjs [calls] [kills] [seed]
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createConclave } from "conclave-agents";

const [calls = 10_000, kills = 200, firstSeed = 1] = process.argv.slice(2).map(Number);
const IN_FLIGHT = 32;

let seed = firstSeed;
function random(below) {
  seed = (seed * 48271) % 2147483647;
  return seed % below;
}

const descriptors = () => readdirSync("/proc/self/fd").length;
const children = () =>
  readdirSync("/proc/self/task").flatMap(
    (task) => readFileSync(`/proc/self/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );

/** Workers by pid, from the replies that they gave. A pid is killed only while it is known to be one of them. */
const living = new Set();
const everSeen = new Set();
const dir = mkdtempSync(join(tmpdir(), "conclave-chaos-"));
writeFileSync(
  join(dir, "work.mjs"),
  "export default async (n) => { await new Promise((r) => setTimeout(r, n % 7)); return { n, pid: process.pid }; };",
);

async function storm(total, victims) {
  const work = { use: "./work.mjs", workers: 2, timeout: "60s" };
  const plugins = { safe: { ...work, idempotent: true }, unsafe: work };
  const app = await createConclave({ plugins }, { dir, logLevel: "silent" });
  const answers = new Uint8Array(total);
  const tally = { answered: 0, crashed: 0, killed: 0 };
  let next = 0;

  async function caller() {
    while (next < total) {
      const n = next++;
      const agent = n % 4 ? "safe" : "unsafe";
      const result = await app.run(n, { agent });
      answers[n]++;
      if (result.ok) {
        assert.equal(result.output.n, n, "a call got another's answer");
        tally.answered++;
        if (!everSeen.has(result.output.pid)) living.add(result.output.pid);
        everSeen.add(result.output.pid);
      } else {
        assert.deepEqual([agent, result.error.code], ["unsafe", "PLUGIN_CRASHED"], result.error.message);
        tally.crashed++;
      }
      if (living.size && tally.killed < Math.min(victims, Math.floor((next / total) * victims * 1.1))) {
        const pid = [...living][random(living.size)];
        living.delete(pid);
        process.kill(pid, "SIGKILL");
        tally.killed++;
      }
    }
  }
  await Promise.all(Array.from({ length: IN_FLIGHT }, caller)).finally(() => app.close());
  living.clear();
  assert.ok(
    answers.every((count) => count === 1),
    "a call was not answered exactly once",
  );
  assert.equal(tally.killed, victims);
  return tally;
}

setTimeout(() => assert.fail("a call hangs"), 300_000).unref();
try {
  // Node opens some descriptors for good on first use.
  await storm(100, 1);
  const before = descriptors();
  const tally = await storm(calls, kills);
  assert.deepEqual(children(), [], "a child was left behind");
  assert.deepEqual(
    readdirSync("/proc").filter((pid) => everSeen.has(Number(pid))),
    [],
    "a worker was left behind",
  );
  assert.equal(descriptors(), before, "a descriptor was left open");
  console.log(
    `${calls} calls, ${tally.killed} kills: ${tally.answered} answered, and ${tally.crashed} that were not idempotent failed`,
  );
} finally {
  rmSync(dir, { recursive: true, force: true });
}
