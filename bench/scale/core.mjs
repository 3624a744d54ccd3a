// Payloads, plugins, pipelines, routers, conversations and batches.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cli, ECHO, FACES, inline, save } from "./faces.mjs";
import { fill, labelledText, named, range } from "./inputs.mjs";
import { timed } from "./timing.mjs";

const echoing = (face, entry) => (kilobytes, dir) => {
  const rows = range(kilobytes * 16).map((id) => ({ id: 1e6 + id, text: "0123456789".repeat(4) }));
  return FACES[face]({ agents: { main: entry } }, dir, (run) =>
    timed(async () => assert.equal((await run(rows)).length, rows.length), 2),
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
  return FACES[face](config, dir, (run) =>
    timed(async () => assert.equal(await run("x"), "x"), face === "library" ? 20 : 2),
  );
};

const plugins = (entry) => (count, dir) =>
  timed(() =>
    FACES.library({ plugins: named(count, entry) }, dir, async (_, app) =>
      assert.equal(await app.request(`p${count - 1}`, 1), 1),
    ),
  );

async function recorded(count, dir, store) {
  const config = { store, agents: { main: inline } };
  await FACES.library(config, dir, async (run) => {
    await fill(count, run);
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

const examples = (count) =>
  `text,label\n${range(count)
    .map((i) => `${labelledText(i, i % 100)},l${i % 100}\n`)
    .join("")}`;

export default [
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
        timed(() => assert.equal(run(1), 1), 1),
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
    "one more turn of a conversation",
    "library",
    [500, 5000],
    (turns, dir, store) =>
      FACES.library(
        { store, plugins: { model: () => ({ text: "Noted." }) }, agents: { main: { model: "model" } } },
        dir,
        async (run) => {
          const turn = async (i) => assert.equal(await run(`message ${i}`, { conversation: "c" }), "Noted.");
          for (const i of range(turns)) await turn(i);
          return timed(turn, 100);
        },
      ),
  ],
  [
    "listing the latest of the recorded runs",
    "command line",
    [10_000, 100_000],
    async (count, dir, store) => {
      save(dir, "conclave.yaml", await recorded(count, dir, store));
      return timed(() => assert.equal(JSON.parse(cli(dir, "runs", "--json").stdout).length, 20), 1);
    },
  ],
  [
    "listing the latest of the recorded runs",
    "HTTP",
    [10_000, 100_000],
    async (count, dir, store) =>
      FACES.HTTP(await recorded(count, dir, store), dir, (_, url) =>
        timed(async () => assert.equal((await (await fetch(`${url}/v1/runs?limit=20`)).json()).runs.length, 20), 21),
      ),
  ],
  ["a batch of rows, recorded", "command line", [20_000, 200_000], batch()],
  ["a batch of rows, not recorded", "command line", [20_000, 200_000], batch("--no-record")],
];
