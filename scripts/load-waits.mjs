// What sleeping runs add to an idle `conclave serve` on SQLite, and how soon runs that are due together wake. Linux only.
//   node scripts/load-waits.mjs [--sleeping N] [--due N]
// It fails on memory, or on a run that wakes early, twice or never. Time depends on the machine, and is only printed.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { createConclave } from "../dist/index.js";
import { makeProject, Server } from "./chaos-waits/servers.mjs";

const { values } = parseArgs({
  options: { sleeping: { type: "string", default: "100000" }, due: { type: "string", default: "1000" } },
});
const [sleeping, due] = [Number(values.sleeping), Number(values.due)];
const [MB, MAX_ADDED, AT_ONCE] = [2 ** 20, 20, 250];
const NAP = `import { appendFileSync } from "node:fs";
export default async (until, ctx) => {
  await ctx.sleep(until - Date.now());
  appendFileSync(ctx.dir + "/woken.log", Date.now() + "\\n");
};`;
const config = { agents: { main: { use: "./nap.mjs", isolation: "inline", concurrency: "parallel" } } };
const dir = await makeProject("sqlite", config, { "nap.mjs": NAP, "woken.log": "" });
setTimeout(() => process.exit(console.error("not finished after 10 minutes") ?? 1), 600_000);

const empty = await idleServer();
await empty.server.kill();
// They are due over the next ninety days.
await putToSleep(sleeping, (n) => Date.now() + 3_600_000 + (n * 90 * 86_400_000) / sleeping);
const { server, memory } = await idleServer();
const added = (memory - empty.memory) / MB;
console.log(
  `${sleeping} sleeping runs add ${added.toFixed(1)} MB to an idle server of ${(empty.memory / MB).toFixed(0)} MB`,
);

const dueAt = Date.now() + 12_000;
await putToSleep(due, () => dueAt);
await sleep(dueAt - Date.now() - 100);
const cpuBefore = cpuTime(server.pid);
const woken = () => readFileSync(join(dir, "woken.log"), "utf8").split("\n").filter(Boolean).map(Number);
while (woken().length < due) await sleep(50);
const cpu = cpuTime(server.pid) - cpuBefore;
await sleep(1500);
const delays = woken().map((at) => at - dueAt);
const [first, last] = [Math.min(...delays), Math.max(...delays)];
console.log(
  `${delays.length} runs that were due together woke from ${first} to ${last} ms later, in ${cpu} ms of CPU time`,
);
process.exit(added < MAX_ADDED && delays.length === due && first >= 0 ? 0 : 1);

async function putToSleep(count, untilOf) {
  const app = await createConclave(join(dir, "conclave.yaml"));
  let next = 0;
  const work = async () => {
    while (next < count) {
      const result = await app.run(untilOf(next++));
      if (result.error?.code !== "PAUSED") throw new Error(`a run did not sleep: ${JSON.stringify(result)}`);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  await app.close();
}

/** Its resident memory, once it has looked for due runs ten times. */
async function idleServer() {
  const server = await new Server(dir).start();
  await sleep(5000);
  return {
    server,
    memory: 1024 * Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1]),
  };
}

function cpuTime(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return 10 * (Number(user) + Number(system));
}
