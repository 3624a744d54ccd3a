// Submits durable five-stage runs to three workers while killing workers and servers, then checks every run.
// All is on loopback, and it stops by itself. Usage: node scripts/chaos-nats.mjs [--runs N] [--kills N] [--pass NAME]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { createConclave } from "conclave-agents";
import { natsProcess } from "../test/nats/binary.mjs";
import { freePort } from "../test/ports.mjs";

const CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const TIME_LIMIT = 300_000;
const STAGES = ["a", "b", "c", "d", "e"];
const { values: options } = parseArgs({
  options: {
    runs: { type: "string", default: "2000" },
    kills: { type: "string", default: "20" },
    pass: { type: "string" },
  },
});
const [RUNS, KILLS] = [Number(options.runs), Number(options.kills)];

// A stage logs each start. The nonce shows which of its executions the run went on with.
const STAGE = `
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
export default async ({ total, trail }, ctx) => {
  const start = { run: ctx.runId, stage: ctx.name, key: ctx.idempotencyKey, nonce: randomUUID(), trail };
  appendFileSync(ctx.dir + "/starts", JSON.stringify(start) + "\\n");
  await sleep(20);
  return { total: total * 3 + ctx.name.charCodeAt(0), trail: [...trail, start.nonce] };
};`;

async function startServers(dir, count) {
  const ports = [];
  while (ports.length < count * 2) ports.push(await freePort());
  const at = (port) => `nats://127.0.0.1:${port}`;
  const routes = ports.slice(count).map(at);
  const servers = routes.map((route, i) => {
    const own = ["-a", "127.0.0.1", "-p", String(ports[i]), "-n", String(i), "-js", "-sd", join(dir, `nats-${i}`)];
    const cluster = ["--cluster_name", "chaos", "--cluster", route, "--routes", routes.join(",")];
    return natsProcess(count > 1 ? [...own, ...cluster] : own);
  });
  await Promise.all(servers.map((server) => server.start()));
  return { servers, urls: ports.slice(0, count).map(at) };
}

const children = new Set();
process.on("exit", () => children.forEach((child) => void child.kill("SIGKILL")));

async function startWorker(cwd) {
  const args = [CLI, "worker", "--group", "stages", "--log-level", process.env.CHAOS_LOG ?? "silent"];
  const child = spawn(process.execPath, args, { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit").then(() => children.delete(child));
  children.add(child);
  // One that starts while the server is down exits, and is started again as a supervisor would.
  if ((await Promise.race([once(child.stdout, "data"), exited])) === true) return startWorker(cwd);
  return () => child.kill("SIGKILL") && exited;
}

/** The server that leads the store's stream: the worst one to lose. */
async function storeLeader(urls) {
  const nc = await connect({ servers: urls });
  const { cluster } = await (await jetstreamManager(nc)).streams.info("conclave_default_store");
  await nc.close();
  return Number(cluster.leader);
}

function audit(dir, results) {
  const starts = new Map();
  const lines = readFileSync(join(dir, "starts"), "utf8").trim().split("\n");
  for (const start of lines.map((line) => JSON.parse(line))) {
    starts.set(start.run, [...(starts.get(start.run) ?? []), start]);
  }
  const faults = results.flatMap((result, n) => {
    if (!result.ok) return `${result.runId} failed: ${result.error.code} ${result.error.message}`;
    const { total, trail } = result.output;
    const own = starts.get(result.runId);
    if (total !== STAGES.reduce((sum, name) => sum * 3 + name.charCodeAt(0), n)) return `${result.runId} is wrong`;
    // A stage starts only once the one before is in the journal. So a stage that starts after a later one, or is given
    // any nonce but the final one, means that a journalled step ran again.
    const isInOrder = own.every(({ stage }, i) => i === 0 || stage >= own[i - 1].stage);
    const isOneHistory = own.every((start) => start.trail.every((nonce, i) => nonce === trail[i]));
    if (!isInOrder || !isOneHistory) return `${result.runId} ran a journalled step again`;
    return new Set(own.map(({ key }) => key)).size === STAGES.length ? [] : `${result.runId} changed a key`;
  });
  return { faults, repeated: lines.length - RUNS * STAGES.length };
}

async function pass(name, serverCount) {
  const began = Date.now();
  const limit = setTimeout(
    () => process.exit(console.error(`${name}: not done within the time limit`) ?? 1),
    TIME_LIMIT,
  );
  const dir = mkdtempSync(join(tmpdir(), "conclave-chaos-"));
  const { servers, urls } = await startServers(dir, serverCount);
  const stages = STAGES.map((stage) => [stage, { use: "./stage.mjs", isolation: "inline", group: "stages" }]);
  const agents = { main: { mode: "pipeline", stages: STAGES }, ...Object.fromEntries(stages) };
  writeFileSync(join(dir, "stage.mjs"), STAGE);
  writeFileSync(join(dir, "conclave.yaml"), JSON.stringify({ nats: urls.join(","), agents }));
  const workers = await Promise.all([1, 2, 3].map(() => startWorker(dir)));
  const app = await createConclave(join(dir, "conclave.yaml"), { logLevel: "silent" });

  // Runs are submitted a little ahead of the workers, and faults come by progress, so each meets work under way.
  const results = [];
  let [next, ended, serverKills] = [0, 0, 0];
  const submitting = Array.from({ length: 200 }, async () => {
    for (let n = next++; n < RUNS; n = next++) {
      const { result } = await app.cluster.submit({ total: n, trail: [] }, { runId: `run-${n}` });
      results[n] = await result();
      ended++;
    }
  });
  const reached = async (share) => {
    while (ended < RUNS * share) await sleep(5);
  };
  const killWorkers = async () => {
    for (let kill = 0; kill < KILLS; kill++) {
      await reached((0.85 * (kill + 1)) / KILLS);
      const victim = kill % workers.length;
      await (await workers[victim])();
      workers[victim] = startWorker(dir);
    }
  };
  const killServers = async () => {
    for (const share of serverCount === 1 ? [0.3, 0.6] : [0.4]) {
      await reached(share);
      const victim = servers[serverCount === 1 ? 0 : await storeLeader(urls)];
      await victim.kill();
      serverKills++;
      if (serverCount === 1) await sleep(500).then(victim.start);
    }
  };
  await Promise.all([...submitting, killWorkers(), killServers()]);

  const { faults, repeated } = audit(dir, results);
  await app.close();
  for (const kill of await Promise.all(workers)) await kill();
  await Promise.all(servers.map((server) => server.kill()));
  rmSync(dir, { recursive: true });
  clearTimeout(limit);
  console.log(
    `${name}: ${RUNS - faults.length} of ${RUNS} runs right, after ${KILLS} worker kills and ${serverKills} server kills;`,
    `${repeated} unfinished steps ran again; ${Math.round((Date.now() - began) / 1000)} s`,
  );
  for (const fault of faults.slice(0, 10)) console.error(fault);
  if (faults.length) process.exitCode = 1;
}

for (const [name, serverCount] of Object.entries({ single: 1, cluster: 3 })) {
  if ((options.pass ?? name) === name) await pass(name, serverCount);
}
