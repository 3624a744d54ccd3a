// The router's figures by words alone; see .ci/steps/router.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { WRAPPERS } from "../../router/wrappers.js";
import { cli, project, start } from "../../support.js";
import {
  DATA,
  draw,
  labelsOf,
  measure,
  offTopic,
  percent,
  type Row,
  report,
  routerOf,
  rowsOf,
  shuffled,
} from "./measure.js";

vi.setConfig({ testTimeout: 180_000 });
const [train, banking] = [await rowsOf("banking77/train.csv"), await rowsOf("banking77/test.csv")];
const exam = offTopic(await rowsOf("mmlu-pro/sample300-with-text.jsonl"));

test("BANKING77, bare and in mail", async () => {
  const app = await routerOf(train);
  const all = report("BANKING77", await measure(app, [...banking, ...exam]));
  expect(all.right).toBeGreaterThan(91.7);
  expect(all.surest).toBeGreaterThan(98);
  expect(all.right - all.routed).toBeLessThan(2);
  expect(all.caught).toBeGreaterThan(90);

  const some = banking.filter((_, i) => i % 10 === 0);
  const bare = report("bare", await measure(app, some));
  for (const [name, wrap] of Object.entries(WRAPPERS)) {
    const mails = some.map((row, i) => ({ ...row, text: wrap(row.text, some[(i + 100) % some.length]!.text) }));
    expect(report(name, await measure(app, mails)).routed, name).toBeGreaterThan(bare.routed - 3);
  }
});

test.each([
  [5, 66],
  [10, 76.5],
])("BANKING77 from %d examples a label", async (count, least) => {
  const runs = [];
  for (const seed of [1, 2, 3, 4, 5])
    runs.push(await measure(await routerOf(draw(train, count, seed)), [...banking, ...exam]));
  const { right, routed, caught } = report(`BANKING77, ${count} a label`, ...runs);
  expect(right).toBeGreaterThan(least);
  expect(right - routed).toBeLessThan(5);
  expect(caught).toBeGreaterThan(80);
});

test("three labels of five examples", async () => {
  const labels = ["card_arrival", "exchange_rate", "request_refund"];
  const examples = labels.flatMap((each) => train.filter(({ label }) => label === each).slice(0, 5));
  const rows = [...banking.filter(({ label }) => labels.includes(label)), ...exam];
  const { right, routed, caught } = report("3 labels", await measure(await routerOf(examples), rows));
  expect(right - routed).toBeLessThan(5);
  expect(caught).toBeGreaterThan(85);
});

test("CLINC150", async () => {
  const app = await routerOf(await rowsOf("clinc150/train.jsonl"));
  const { routed, caught } = report("CLINC150", await measure(app, await rowsOf("clinc150/val.jsonl")));
  expect(routed).toBeGreaterThan(90);
  expect(caught).toBeGreaterThan(75);
});

test("CrossWOZ, turn by turn and in conversations", async () => {
  const app = await routerOf(await rowsOf("crosswoz-zh/train.jsonl"));
  const rows = await rowsOf("crosswoz-zh/test.jsonl");
  const everyday = readFileSync(new URL("off-topic-zh.txt", import.meta.url), "utf8")
    .trim()
    .split("\n");
  const alone = report("CrossWOZ", await measure(app, [...rows, ...offTopic(everyday.map((text) => ({ text })))]));
  const marks = [];
  for (const { text, label, dialog } of rows)
    marks.push((await app.run(text, { conversation: dialog })).details.label === label);
  console.log("CrossWOZ in conversations:", percent(marks, Boolean).toFixed(1));
  expect(alone.right).toBeGreaterThan(93);
  expect(alone.caught).toBeGreaterThan(80);
  expect(percent(marks, Boolean)).toBeGreaterThan(alone.right + 1);
});

test("1,000 labels of 20 examples", async () => {
  const word = (n: number) =>
    shuffled([..."abcdefghijklmnopqrstuvwxyz"], n)
      .slice(0, 7)
      .join("");
  const openings = ["how do I change", "where is the", "what is my", "can you fix the", "tell me about"];
  const rowOf = (label: number, i: number): Row => ({
    text: `${openings[i % 5]} ${word(label * 10 + (i % 3))} ${word(label * 10 + 3 + (i % 7))} ${word(1e5 + ((label + i * 31) % 500))}`,
    label: `topic_${label}`,
  });
  const app = await routerOf(Array.from({ length: 20_000 }, (_, i) => rowOf(i % 1000, Math.floor(i / 1000))));
  const rows = Array.from({ length: 1000 }, (_, label) => rowOf(label, 20 + (label % 21)));
  expect(report("1,000 labels", await measure(app, rows)).routed).toBeGreaterThan(97);
});

test("questions on BANKING77 from five examples, with a desk for each label", async () => {
  const examples = draw(train, 5, 1).map(({ text, label }) => ({ text, label: label.replace(/\W/g, "") }));
  const each = (value: object) => Object.fromEntries(labelsOf(examples).map((label) => [label, value]));
  const main = { mode: "router", examples, routes: each({}), clarify: true };
  const app = await start({ agents: { main, ...each({ use: () => null }) } }, { dir: project() });
  const asked = [];
  for (const { text, label } of banking) {
    const { offered } = (await app.run(text)).details as any;
    if (offered) asked.push(offered.map(({ agent }: any) => agent).indexOf(label.replace(/\W/g, "")));
  }
  const [offered, first] = [percent(asked, (place) => place >= 0), percent(asked, (place) => place === 0)];
  console.log("asked", (100 * asked.length) / banking.length, "offered", offered, "first", first);
  expect(offered).toBeGreaterThan(first + 20);
});

test("a batch through a desk in a child process keeps every message whole", async () => {
  const main = {
    mode: "router",
    examples: draw(train, 5, 1).map(({ text, label }) => ({ text, label })),
    routes: { desk: { labels: "*" } },
  };
  const cwd = project({
    "conclave.yaml": JSON.stringify({ agents: { main, desk: "./desk.mjs" } }),
    "desk.mjs": "export default (text) => text;",
  });
  const { stdout } = await cli(["run", "--batch", join(DATA, "banking77/test.csv"), "--field", "text", "--json"], {
    cwd,
  });
  expect(stdout.split(/\n(?=.)/).map((line) => JSON.parse(line).output)).toEqual(banking.map(({ text }) => text));
});
