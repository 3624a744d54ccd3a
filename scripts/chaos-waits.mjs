// Runs that ask, sleep and wait for approval, and a schedule, on two loopback servers that share a store and are killed.
//   node scripts/chaos-waits.mjs [--store sqlite|file|postgres|nats] [--kills N] [--seed N]
// Nothing here resumes a run. The seed fixes the sleeps and the kills; how they interleave is up to the machine.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { reportFirings, schedules, TICK } from "./chaos-waits/schedule.mjs";
import { makeProject, Server } from "./chaos-waits/servers.mjs";

const { values: options } = parseArgs({
  options: {
    store: { type: "string", default: "sqlite" },
    kills: { type: "string", default: "8" },
    seed: { type: "string", default: "1" },
  },
});
/** Milliseconds in which the runs must end once the kills are over. */
const SETTLE = 90_000;
const CUSTOMERS = 3;

const DESK = `export default async ({ nap }, ctx) => {
  const first = await ctx.question({ text: "Say something", to: "staff" });
  await ctx.sleep(nap);
  const paidAt = await ctx.request("pay", first);
  return { answers: [first, await ctx.question({ text: "Say something", to: "staff" })], paidAt };
};`;
// The pause widens the moment in which a kill finds a run that has been decided and has not yet gone on.
const PAY = `import { appendFileSync } from "node:fs";
export default async (_, ctx) => {
  await new Promise((resolve) => setTimeout(resolve, 100));
  appendFileSync(ctx.dir + "/payments.log", ctx.runId + " " + ctx.idempotencyKey + "\\n");
  return Date.now();
};`;
const inline = { isolation: "inline", concurrency: "parallel" };
const dir = await makeProject(
  options.store,
  {
    schedules,
    plugins: { pay: { use: "./pay.mjs", approval: true, ...inline } },
    agents: { main: { use: "./desk.mjs", ...inline }, tick: { use: "./tick.mjs", expose: true, ...inline } },
  },
  { "desk.mjs": DESK, "pay.mjs": PAY, "payments.log": "", "tick.mjs": TICK, "ticks.log": "" },
);

const random = (what, below) => hash("sha256", `${options.seed} ${what}`, "buffer").readUInt32BE() % below;
const servers = [await new Server(dir).start(), await new Server(dir).start()];
const began = Date.now();
setTimeout(() => process.exit(console.error("not finished after 5 minutes") ?? 1), 300_000);

const runIds = [];
/** For each wait, the deciders whose decision a server acknowledged. */
const acknowledged = new Map();
const killedAt = new Map();
let [isKilling, isOver, requests] = [true, false, 0];

const customers = Array.from({ length: CUSTOMERS }, startRuns);
const staff = decideAll();
for (let kill = 0; kill < Number(options.kills); kill++) {
  await sleep(300 + random(`pause ${kill}`, 900));
  const server = servers[random(`victim ${kill}`, 2)];
  killedAt.set(server.pid, Date.now());
  await server.kill();
  await server.start();
}
isKilling = false;
await Promise.all(customers);
const runs = await endedRuns();
isOver = true;
await staff;
const verdicts = [await report(), await reportFirings(dir, servers[0], killedAt, SETTLE)];
process.exit(verdicts.includes(false) ? 1 : 0);

async function startRuns() {
  while (isKilling) {
    const runId = `run-${runIds.length}`;
    // The first sleeps long enough to be filed for later. On NATS a queued run would need a worker.
    const input = { nap: runIds.length < 5 ? 11_000 : 50 + random(runId, 1500) };
    const mode = runIds.push(runId) % 2 && options.store !== "nats" ? "queue" : "wait";
    while (![200, 202].includes((await servers[requests++ % 2].call("/v1/runs", { runId, input, mode })).status)) {
      await sleep(50);
    }
    await sleep(options.store === "nats" ? 500 : 150);
  }
}

/** Sends each wait a different decision through each server, at once. */
async function decideAll() {
  const decide = async ({ id, runId, kind }, server) => {
    const by = `decider-${requests++}`;
    const [verb, body] = kind === "question" ? ["answer", { question: id, value: by }] : ["approve", { approval: id }];
    const { status } = await server.call(`/v1/runs/${runId}/${verb}`, { ...body, by });
    if (status === 200 || status === 202) acknowledged.set(id, [...(acknowledged.get(id) ?? []), by]);
  };
  while (!isOver) {
    const { body } = await servers[requests++ % 2].call("/v1/waits");
    await Promise.all([sleep(50), ...(body?.waits ?? []).flatMap((wait) => servers.map((each) => decide(wait, each)))]);
  }
}

async function endedRuns() {
  const [ended, deadline] = [[], Date.now() + SETTLE];
  for (const id of runIds) {
    const read = async () => (await servers[0].call(`/v1/runs/${id}`)).body;
    let run = await read();
    for (; !["done", "failed", "cancelled"].includes(run.status) && Date.now() < deadline; run = await read())
      await sleep(200);
    ended.push(run);
  }
  return ended;
}

async function report() {
  const payments = [...new Set(readFileSync(join(dir, "payments.log"), "utf8").split("\n"))];
  const of = (run, kind) => run.waits.filter((wait) => wait.kind === kind);
  const answersOf = (run) => run.result?.output?.answers ?? [];
  const faults = {
    "runs that lost a wait, and did not finish": ({ status }) => status !== "done",
    "runs that asked too often or too seldom": ({ waits }) => waits.length !== 4,
    "runs that used an answer twice": (run) => new Set(answersOf(run)).size < answersOf(run).length,
    "runs that used an answer other than the recorded one": (run) =>
      !isDeepStrictEqual(
        answersOf(run),
        of(run, "question").map(({ decision }) => decision?.answer),
      ),
    "runs with an acknowledged decision that does not stand": ({ waits }) =>
      waits.some(({ id, decision }) => acknowledged.get(id)?.some((by) => by !== decision?.by)),
    "runs that woke early": (run) => run.result?.output?.paidAt < of(run, "timer")[0]?.dueAt,
    "runs not paid under exactly one key": ({ id }) =>
      payments.filter((line) => line.startsWith(`${id} `)).length !== 1,
  };
  const total = async (path) => (await servers[0].call(`${path}?limit=500`)).body.total;
  const [pending, decided] = [await total("/v1/waits"), await total("/v1/decisions")];
  const unacknowledged = runs
    .flatMap(({ waits }) => waits)
    .filter(({ id, kind }) => kind !== "timer" && !acknowledged.has(id));
  console.log(
    `${options.store}: ${runs.length} runs and ${options.kills} kills in ${Math.round((Date.now() - began) / 1000)} s;`,
    `${decided} decisions listed, ${unacknowledged.length} of them cut off by a kill; ${pending} waits left`,
  );
  for (const [fault, test] of Object.entries(faults))
    console.log(`${String(runs.filter(test).length).padStart(6)} ${fault}`);
  const wrong = runs.filter((run) => Object.values(faults).some((test) => test(run)));
  for (const run of wrong.slice(0, 3)) console.log(JSON.stringify(run));
  return wrong.length === 0 && pending === 0 && decided === 3 * runs.length;
}
