// Times each feature at one size and at ten times that, through the library, the command line and HTTP.
// Usage: npm run bench:scale [-- WORD], to run only the rows whose title has that word.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createConclave } from "../dist/index.js";
import { local, startProgram } from "./children.mjs";

const CLI = local("../dist/cli/main.js");
const ECHO = local("children/echo.mjs");
const PEAK = 'data:text/javascript,process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))';

const range = (length) => Array.from({ length }, (_, i) => i);
const named = (count, entry) => Object.fromEntries(range(count).map((i) => [`p${i}`, entry]));
const inline = { use: ECHO, isolation: "inline" };

async function timed(work, times = 1) {
  const samples = [];
  for (let i = 0; i < times; i++) {
    const start = performance.now();
    await work(i);
    samples.push(performance.now() - start);
  }
  return { ms: samples.sort((a, b) => a - b)[times >> 1] };
}

function save(dir, name, content) {
  writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content));
  return join(dir, name);
}

/** Each face starts a config, and gives a function that runs an input. */
const FACES = {
  async library(config, dir, use) {
    const app = await createConclave(config, { dir });
    try {
      return await use((input, options) => app.request("main", input, options), app);
    } finally {
      await app.close();
    }
  },
  "command line"(config, dir, use) {
    save(dir, "conclave.yaml", config);
    return use(
      (input) =>
        JSON.parse(cli(dir, "run", "--input", save(dir, "input.json", JSON.stringify(input)), "--json").stdout).output,
    );
  },
  async HTTP(config, dir, use) {
    const { match, stop } = await startProgram(
      process.execPath,
      [CLI, "serve", "--port", "0", "-c", save(dir, "conclave.yaml", config)],
      /http:\/\/[\d.:]+/,
    );
    const post = (input) =>
      fetch(`${match[0]}/v1/runs`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ input }),
      });
    try {
      return await use(async (input) => (await (await post(input)).json()).output, match[0]);
    } finally {
      await stop();
    }
  },
};

function cli(cwd, ...args) {
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--import", PEAK, CLI, ...args], {
    cwd,
    encoding: "utf8",
    maxBuffer: 2 ** 30,
  });
  assert.equal(status, 0, stderr);
  return { stdout, megabytes: Number(stderr.match(/peak (\d+)/)[1]) / 1024 };
}

const echoing = (face, entry) => (kilobytes, dir) => {
  const rows = range(kilobytes * 16).map((id) => ({ id: 1e6 + id, text: "0123456789".repeat(4) }));
  return FACES[face]({ agents: { main: entry } }, dir, (run) =>
    timed(async () => assert.equal((await run(rows)).length, rows.length), 5),
  );
};

const graph = (face) => (stages, dir) => {
  // Each stage joins two earlier ones.
  const stage = (i) => ({
    id: `s${i}`,
    agent: "step",
    needs: i < 2 ? [] : [`s${i - 1}`, `s${(i - 1) >> 1}`],
    input: "{{ input }}",
  });
  const config = {
    plugins: { step: inline },
    agents: { main: { mode: "pipeline", stages: range(stages).map(stage) } },
  };
  return FACES[face](config, dir, (run) => timed(async () => assert.equal(await run("x"), "x"), 5));
};

const plugins = (entry) => (count, dir) =>
  timed(() =>
    FACES.library({ plugins: named(count, entry) }, dir, async (_, app) =>
      assert.equal(await app.request(`p${count - 1}`, 1), 1),
    ),
  );

async function recorded(count, dir) {
  const config = { store: "sqlite", agents: { main: inline } };
  await FACES.library(config, dir, async (run) => {
    for (let i = 0; i < count; i += 500) await Promise.all(range(500).map((n) => run(i + n)));
  });
  return config;
}

function batch(...options) {
  return async (rows, dir) => {
    save(dir, "conclave.yaml", { agents: { main: inline } });
    save(
      dir,
      "rows.csv",
      `id,text\n${range(rows)
        .map((i) => `${i},ticket number ${i}\n`)
        .join("")}`,
    );
    let megabytes;
    const { ms } = await timed(() => {
      ({ megabytes } = cli(dir, "run", "--batch", "rows.csv", "--field", "text", "--out", "out.jsonl", ...options));
    });
    assert.equal(Number.parseInt(execFileSync("wc", ["-l", join(dir, "out.jsonl")]), 10), rows);
    return { ms, megabytes };
  };
}

/** Made-up words, of which each label favours its own few. */
function examples(count) {
  let seed = 1;
  const random = (below) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  const word = (n) => ((n + 1) * 7919).toString(36);
  const text = (label) =>
    range(10)
      .map((i) => word(i % 3 ? 1000 + random(5000) : label * 10 + random(10)))
      .join(" ");
  return `text,label\n${range(count)
    .map((i) => `${text(i % 100)},l${i % 100}\n`)
    .join("")}`;
}

const ROWS = [
  ["a payload in KB, inline", "library", [64, 819, 8192], echoing("library", inline)],
  ...Object.keys(FACES).map((face) => [
    "a payload in KB, to a process",
    face,
    [64, 819, 8192],
    echoing(face, { use: ECHO }),
  ]),
  ["start with inline plugins", "library", [50, 500], plugins(inline)],
  ["first start with process plugins", "library", [50, 500], plugins({ use: ECHO })],
  [
    "later start with process plugins",
    "command line",
    [50, 500],
    (count, dir) =>
      FACES["command line"]({ plugins: named(count, ECHO), agents: { main: ECHO } }, dir, (run) =>
        timed(() => assert.equal(run(1), 1), 3),
      ),
  ],
  ...Object.keys(FACES).map((face) => ["a run of a graph of stages", face, [100, 1000], graph(face)]),
  [
    "training a router on examples",
    "command line",
    [10_000, 100_000],
    async (count, dir) => {
      const file = save(dir, "examples.csv", examples(count));
      const main = {
        mode: "router",
        examples: { file, text: "text", label: "label" },
        routes: { desk: { labels: ["*"] } },
      };
      save(dir, "conclave.yaml", { plugins: { desk: inline }, agents: { main } });
      const [text, label] = readFileSync(file, "utf8").split("\n")[8].split(",");
      let result;
      const { ms } = await timed(() => {
        result = cli(dir, "run", text, "--json");
      });
      assert.equal(JSON.parse(result.stdout).details.label, label);
      return { ms, megabytes: result.megabytes };
    },
  ],
  [
    "one more turn of a conversation, on SQLite",
    "library",
    [1000, 10_000],
    (turns, dir) =>
      FACES.library(
        { store: "sqlite", plugins: { model: () => ({ text: "Noted." }) }, agents: { main: { model: "model" } } },
        dir,
        async (run) => {
          const turn = async (i) => assert.equal(await run(`message ${i}`, { conversation: "c" }), "Noted.");
          await timed(turn, turns);
          return timed(turn, 200);
        },
      ),
  ],
  [
    "listing the latest of the recorded runs",
    "command line",
    [10_000, 100_000],
    async (count, dir) => {
      save(dir, "conclave.yaml", await recorded(count, dir));
      return timed(() => assert.equal(JSON.parse(cli(dir, "runs", "--json").stdout).length, 20), 3);
    },
  ],
  [
    "listing the latest of the recorded runs",
    "HTTP",
    [10_000, 100_000],
    async (count, dir) =>
      FACES.HTTP(await recorded(count, dir), dir, (_, url) =>
        timed(async () => assert.equal((await (await fetch(`${url}/v1/runs?limit=20`)).json()).runs.length, 20), 21),
      ),
  ],
  ["a batch of rows, recorded", "command line", [100_000, 1_000_000], batch()],
  ["a batch of rows, not recorded", "command line", [100_000, 1_000_000], batch("--no-record")],
];

const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");
console.log("| work | through | size: time, peak memory | growth at 10x |\n| --- | --- | --- | --- |");
for (const [title, face, sizes, measure] of ROWS.filter(([each]) => each.includes(process.argv[2] ?? ""))) {
  const results = [];
  for (const size of sizes) {
    const dir = mkdtempSync(join(tmpdir(), "conclave-scale-"));
    try {
      results.push({ size, ...(await measure(size, dir)) });
    } finally {
      rmSync(dir, { recursive: true, force: true });
    }
  }
  const cells = results.map(
    ({ size, ms, megabytes }) =>
      `${size.toLocaleString("en")}: ${figure(ms)} ms${megabytes ? `, ${figure(megabytes)} MB` : ""}`,
  );
  console.log(`| ${title} | ${face} | ${cells.join("; ")} | ${(results.at(-1).ms / results.at(-2).ms).toFixed(1)}x |`);
}
