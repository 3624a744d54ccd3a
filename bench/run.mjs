// Runs Conclave and its peers in turns, checks every output, and prints ratios of medians.
// Usage: npm run bench [-- WORK...], where WORK is a key of GROUPS or SPECIAL.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { local, startProgram } from "./children.mjs";
import { measureDisk } from "./disk.mjs";
import { installAlone } from "./footprint.mjs";
import { startNats } from "./nats.mjs";
import { startPostgres } from "./postgres.mjs";

const ROUNDS = 5;
const DURATION = 500;
const WARM_UP = 1500;

const FRAMEWORKS = ["mastra", "openai-agents", "langgraph"];
const UNITS = { rate: "/s", p50: " µs", kilobytes: " KB", milliseconds: " ms", megabytes: " MB" };
const rate = (concurrency, must) => ({ label: `${concurrency} at a time`, concurrency, metric: "rate", must });
const orchestration = (title) => ({ title, peers: FRAMEWORKS, rows: [rate(1, 5), rate(64, 5)] });

/** `must` is the least ratio that counts as reached. Above 1 is always in Conclave's favour. */
const GROUPS = {
  router: orchestration("route to 1 of 3"),
  pipeline10: orchestration("pipeline of 10"),
  pipeline100: orchestration("pipeline of 100"),
  debate: orchestration("debate of 3, 2 rounds"),
  toolLoop: { title: "tool loop, in process", peers: ["ai-sdk", "openai-agents"], rows: [rate(1, 2), rate(64, 2)] },
  toolLoopHttp: { title: "tool loop over HTTP", peers: ["ai-sdk"], rows: [rate(64, 2)] },
  sandbox: {
    title: "sandboxed call",
    peers: ["tinypool", "workerpool", "mcp"],
    rows: [rate(64, 1.5), { label: "p50, 1 at a time", concurrency: 1, metric: "p50", must: 1 }],
  },
  coldStart: {
    title: "starting a sandboxed plugin",
    peers: ["node"],
    rows: [{ label: "to its first answer", metric: "milliseconds", must: 0.5 }],
  },
  nats: { title: "call over NATS", peers: ["moleculer"], rows: [rate(64, 1.5), rate(1, 1.5)] },
  durable: { title: "pipeline of 10 on SQLite", peers: ["langgraph", "mastra"], rows: [rate(1, 2), rate(64, 2)] },
  postgres: { title: "pipeline of 10 on PostgreSQL", peers: ["dbos"], rows: [rate(1, 3), rate(64, 10)] },
  embeddings: { title: "embedding 128 sentences", peers: ["transformers"], rows: [rate(1, 1)] },
  waiting: {
    title: "waiting run",
    peers: ["mastra", "langgraph"],
    rows: [{ label: "heap", metric: "kilobytes", must: 2 }],
  },
  footprint: {
    title: "package",
    peers: FRAMEWORKS,
    rows: [
      { label: "import time", metric: "milliseconds", must: 2 },
      { label: "installed size", metric: "megabytes", limit: 120 },
    ],
  },
};

const SERVERS = {
  postgres: () => startPostgres(),
  async toolLoopHttp() {
    const { match, stop } = await startProgram(process.execPath, [local("children/model-server.mjs")], /http:\S+/);
    return { modelUrl: match[0], stop };
  },
  nats: startNats,
};

async function startContender(name, work, settings) {
  if (work === "footprint") return { measure: installAlone(name, settings.dir), stop() {} };
  mkdirSync(settings.dir);
  const env = { ...process.env, NODE_ENV: "production", MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" };
  const execArgv = ["--expose-gc", ...process.execArgv];
  const child = fork(local("contender.mjs"), [name, work, JSON.stringify(settings)], { env, execArgv });
  const exited = once(child, "exit");
  const died = exited.then(() => Promise.reject(new Error(`${name} failed on ${work}`)));
  const answer = async () => (await Promise.race([once(child, "message"), died]))[0];
  await answer();
  return { measure: (request) => child.send(request) && answer(), stop: () => child.disconnect() ?? exited };
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");
const percent = (ratio) => `${(100 * ratio).toFixed(1)}%`;
const times = (ratio) => `${ratio.toFixed(ratio < 3 ? 2 : 1)}x`;

function printRow(work, ours, others, ratio, target, isMet) {
  console.log(`| ${work} | ${ours} | ${others} | **${ratio}** | ${target}${isMet ? "" : ", **missed**"} |`);
}

/** Gives each contender's median. */
async function takeTurns(contenders, { concurrency, metric, warmUp = WARM_UP, duration = DURATION }) {
  const samples = contenders.map(() => []);
  for (const { measure } of contenders) await measure({ concurrency, duration: warmUp });
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, { measure }] of contenders.entries())
      samples[i].push((await measure({ concurrency, duration }))[metric]);
  }
  return samples.map(median);
}

/**
 * The served rows come from the same rounds, which are long enough to include SQLite's checkpoints. The warm-up is long,
 * since on two busy cores V8 takes about seven seconds to compile a server.
 */
async function compareServed(scratch) {
  const start = (name, work) => startContender(name, work, { dir: join(scratch, `${work}-${name}`) });
  const contenders = await Promise.all([
    start("conclave", "served"),
    start("conclave", "conversations"),
    start("conclave", "unrecorded"),
    start("node-http", "echo"),
    start("mastra", "served"),
  ]);
  const [single, talking, unrecorded, echo, mastra] = await takeTurns(contenders, {
    ...rate(64),
    warmUp: 10_000,
    duration: 1200,
  });
  const row = (work, ours, peer, theirs, must, show = times, target = `${must}x`) =>
    printRow(
      work,
      `${figure(ours)}/s`,
      `${peer} ${figure(theirs)}`,
      show(ours / theirs),
      target,
      ours / theirs >= must,
    );
  row("served tickets, against Mastra's server", single, "mastra", mastra, 10);
  row("served tickets, against a bare echo", single, "node:http", echo, 0.12, percent, "12%");
  row("served tickets in conversations", talking, "single messages", single, 0.6);
  row("served tickets with `record: false`", unrecorded, "recorded", single, 0, times, "none");
  for (const contender of contenders) await contender.stop();
}

/** Each process has 64 runs at a time, and all write to one schema. */
async function compareProcesses(scratch) {
  const { stop, postgresUrl } = await startPostgres();
  const start = (_, i) => startContender("conclave", "postgres", { postgresUrl, dir: join(scratch, `process-${i}`) });
  const processes = await Promise.all(Array.from({ length: 4 }, start));
  const together = (count) => ({
    async measure(request) {
      const measured = await Promise.all(processes.slice(0, count).map(({ measure }) => measure(request)));
      return { rate: measured.reduce((sum, { rate }) => sum + rate, 0) };
    },
  });
  const [one, two, four] = await takeTurns([1, 2, 4].map(together), { ...rate(64), warmUp: 2000 });
  const others = `2 processes ${figure(two)}; 1 process ${figure(one)}`;
  printRow("pipeline of 10 on PostgreSQL, 4 processes", `${figure(four)}/s`, others, times(four / one), "none", true);
  for (const each of processes) await each.stop();
  await stop();
}

async function compareDisk(scratch) {
  const { disk, text } = await measureDisk(join(scratch, "disk"));
  const [ours, others] = [`${figure(disk / 1024)} KB`, `its text ${figure(text / 1024)}`];
  printRow("disk for 300 turns", ours, others, `${(disk / text).toFixed(2)} times`, "5 times", disk / text <= 5);
}

async function compare(work, scratch) {
  const { title, peers, rows } = GROUPS[work];
  const { stop, ...urls } = (await SERVERS[work]?.(join(scratch, "server"))) ?? {};
  const names = ["conclave", ...peers];
  const contenders = [];
  for (const name of names)
    contenders.push(await startContender(name, work, { ...urls, dir: join(scratch, `${work}-${name}`) }));

  for (const { label, concurrency, metric, must, limit } of rows) {
    const [ours, ...theirs] = await takeTurns(contenders, { concurrency, metric });
    const ratio = metric === "rate" ? ours / Math.max(...theirs) : Math.min(...theirs) / ours;
    const others = theirs.map((value, i) => `${peers[i]} ${figure(value)}`).join("; ");
    const [target, isMet] = limit ? [`${limit}${UNITS[metric]}`, ours <= limit] : [`${must}x`, ratio >= must];
    printRow(`${title}, ${label}`, `${figure(ours)}${UNITS[metric]}`, others, times(ratio), target, isMet);
  }
  for (const contender of contenders) await contender.stop();
  await stop?.();
}

const SPECIAL = { served: compareServed, processes: compareProcesses, disk: compareDisk };
const all = [...new Set(["served", ...Object.keys(GROUPS), ...Object.keys(SPECIAL)])];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = chosen.find((work) => !all.includes(work));
if (unknown) throw new Error(`there is no work "${unknown}"; choose from ${all.join(", ")}`);
if (Number.parseInt(process.versions.node, 10) < 22) throw new Error("the peers need Node 22.13 or newer");

console.log(`Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0].model}\n`);
console.log("| work | Conclave | peers | ratio to the best | target |\n| --- | --- | --- | --- | --- |");
const scratch = mkdtempSync(join(tmpdir(), "conclave-bench-"));
try {
  for (const work of chosen) await (SPECIAL[work] ? SPECIAL[work](scratch) : compare(work, scratch));
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
