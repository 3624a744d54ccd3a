// Knowledge, recall, the search for runs, and corrections.
import assert from "node:assert/strict";
import { Corrections } from "../../dist/index.js";
import { fillWithRuns } from "../../scripts/generated-runs.mjs";
import { FACES, save } from "./faces.mjs";
import { fill, labelledText, range, text } from "./inputs.mjs";
import { timed } from "./timing.mjs";

const PASSAGES = [10_000, 100_000];
const passage = (n) => text(n, 40);

function articles(count, dir) {
  const rows = range(count).map((n) => JSON.stringify({ text: passage(n) }));
  return { agents: { main: { use: "knowledge", config: { file: save(dir, "rows.jsonl", rows.join("\n")) } } } };
}

const findPassage = (run) => async (n) => assert.equal((await run(text(n, 8))).passages.length, 5);

function startKnowledge(count, dir) {
  const config = articles(count, dir);
  return timed(() => FACES.library(config, dir, (run) => findPassage(run)(0)));
}

const recall = (count, dir, store) =>
  FACES.library({ store, record: false, agents: { main: { use: "recall" } } }, dir, async (run) => {
    await fill(count, (n) => run({ op: "remember", text: passage(n) }, { user: "ana" }));
    const search = (n) => run({ op: "search", text: text(n, 8) }, { user: "ana" });
    return timed(async (n) => assert.ok((await search(n)).memories.length), 20);
  });

const amongRuns = (work) => (count, dir, store) =>
  FACES.library({ store, retention: "60d", agents: { main: () => 1 } }, dir, async (_, app) => {
    await fillWithRuns(await app.store(), count);
    return timed((n) => work(app, n, count), 10);
  });

async function findByWords(app, n) {
  assert.equal((await app.runs.list({ words: `A${n * 300 + 7}` })).runs[0].id, `r${n * 300 + 7}`);
}

async function total(app, _, count) {
  assert.equal(
    (await app.runs.totals()).reduce((sum, { runs }) => sum + runs, 0),
    count,
  );
}

const amongCorrections = (work, times) => (count, dir, store) => {
  const route = (label) => ({ examples: range(20).map((n) => labelledText(-n - 2, label)) });
  const main = { mode: "router", routes: { a: route(0), b: route(1) }, fallback: "a" };
  const config = { store, agents: { main, a: () => "a", b: () => "b" } };
  return FACES.library(config, dir, async (run, app) => {
    await fill(count, (n) => run(labelledText(n, 2 + (n % 2)), { runId: `r${n}`, user: `u${n}` }));
    await fill(count, (n) => new Corrections(app).add(`r${n}`, n % 2 ? "b" : "a"));
  }).then(() => FACES.library(config, dir, (run, app) => timed((n) => work(run, app, n), times)));
};

async function deleteRun(_, app, n) {
  await app.runs.delete(`r${n}`);
  await assert.rejects(app.runs.get(`r${n}`));
}

export default [
  ["first start of knowledge, in passages", "library", PASSAGES, startKnowledge],
  [
    "a search of knowledge, among passages",
    "library",
    PASSAGES,
    (count, dir) => FACES.library(articles(count, dir), dir, (run) => timed(findPassage(run), 20)),
  ],
  ["a search of recall, among memories", "library", [5000, 50_000], recall],
  ["finding one by its words, among runs", "library", [10_000, 100_000], amongRuns(findByWords)],
  ["the daily totals of runs", "library", [10_000, 100_000], amongRuns(total)],
  [
    "routing a message, among corrections",
    "library",
    [500, 5000],
    amongCorrections(async (run, _, n) => assert.equal(await run(labelledText(2 * n + 1, 3)), "b"), 50),
  ],
  ["deleting a run, among corrections", "library", [500, 5000], amongCorrections(deleteRun, 10)],
];
