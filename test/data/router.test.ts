import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readRows } from "#config/rows/index.js";
import { cli, project, ROOT, start } from "../support.js";

const DATA = join(ROOT, "../shared/data");

async function rowsOf(file: string): Promise<any[]> {
  const rows = [];
  for await (const row of readRows(join(DATA, file))) rows.push((row as any).values);
  return rows;
}

function routerFor(file: string, label: string, use: unknown = () => null) {
  const examples = { file: join(DATA, file), label };
  const main = { mode: "router", examples, routes: { desk: { labels: "*" } }, fallback: "human" };
  return { agents: { main, desk: { use }, human: { use } } };
}

const share = <T>(items: T[], holds: (item: T) => boolean) => items.filter(holds).length / items.length;

test("BANKING77, through a desk in a child process: 92% right, and 98% of the surest four fifths", async () => {
  const cwd = project({
    "conclave.yaml": JSON.stringify(routerFor("banking77/train.csv", "category", "./desk.mjs")),
    "desk.mjs": "export default (text) => text;",
  });
  const rows = await rowsOf("banking77/test.csv");
  const { code, stdout } = await cli(
    ["run", "--batch", join(DATA, "banking77/test.csv"), "--field", "text", "--json"],
    { cwd },
  );
  const results = stdout.split(/\n(?=.)/).map((line) => JSON.parse(line));
  expect(code).toBe(0);
  expect(results).toHaveLength(3080);
  expect(results.map(({ output }) => output)).toEqual(rows.map(({ text }) => text));

  const scored = results.map(({ details }, i) => ({ ...details, right: details.label === rows[i].category }));
  const surest = scored.toSorted((a, b) => b.confidence - a.confidence).slice(0, 3080 * 0.8);
  expect(share(scored, ({ right }) => right)).toBeGreaterThanOrEqual(0.92);
  expect(share(surest, ({ right }) => right)).toBeGreaterThanOrEqual(0.98);
  expect(share(scored, ({ by }) => by === "fallback")).toBeLessThan(0.02);
}, 180_000);

describe("off-topic messages fall back", () => {
  /** Prints the shares that docs/routing.md gives. */
  async function measure(name: string, examples: any[], messages: { off: string[]; on: string[] }) {
    const { agents } = routerFor("", "");
    const app = await start({ agents: { ...agents, main: { ...agents.main, examples } } }, { dir: project() });
    const fallen = async (texts: string[]) => {
      const results = [];
      for (const text of texts) results.push(await app.run(text));
      return share(results, ({ details }) => details.by === "fallback");
    };
    const shares = { off: await fallen(messages.off), on: await fallen(messages.on) };
    console.log(name, `${messages.off.length} off-topic`, shares);
    return shares;
  }
  const banking = async (file: string) =>
    (await rowsOf(`banking77/${file}.csv`)).map(({ text, category }) => ({ text, label: category }));
  const exam = async () => (await rowsOf("mmlu-pro/sample300-with-text.jsonl")).map(({ question }) => question);
  const textsOf = (rows: any[]) => rows.map(({ text }) => text);

  test("exam questions, among 77 labels of a bank", async () => {
    const on = textsOf(await banking("test"));
    expect((await measure("77 labels", await banking("train"), { off: await exam(), on })).off).toBeGreaterThan(0.9);
  }, 180_000);

  test("exam questions, among 3 labels of 5 examples", async () => {
    const labels = ["card_arrival", "exchange_rate", "request_refund"];
    const train = await banking("train");
    const examples = labels.flatMap((each) => train.filter(({ label }) => label === each).slice(0, 5));
    const on = textsOf((await banking("test")).filter(({ label }) => labels.includes(label)));
    expect((await measure("3 labels", examples, { off: await exam(), on })).off).toBeGreaterThan(0.9);
  });

  test("less often, a bank's messages whose labels were left out", async () => {
    const train = await banking("train");
    const omitted = [...new Set(train.map(({ label }) => label))].sort().filter((_, i) => i % 7 === 0);
    const isKept = ({ label }: any) => !omitted.includes(label);
    const rows = await banking("test");
    const messages = { off: textsOf(rows.filter((row) => !isKept(row))), on: textsOf(rows.filter(isKept)) };
    const { off, on } = await measure("66 labels", train.filter(isKept), messages);
    expect(off).toBeGreaterThan(5 * on);
  }, 180_000);

  test("everyday Chinese, among 5 labels of a travel guide", async () => {
    const examples = (await rowsOf("crosswoz-zh/train.jsonl")).map(({ text, label }) => ({ text, label }));
    const off = readFileSync(join(ROOT, "test/data/off-topic-zh.txt"), "utf8").trim().split("\n");
    const on = textsOf(await rowsOf("crosswoz-zh/test.jsonl"));
    expect((await measure("Chinese", examples, { off, on })).off).toBeGreaterThan(0.8);
  }, 180_000);
});

test("CrossWOZ: 93% right turn by turn, and better in conversations", async () => {
  const app = await start(routerFor("crosswoz-zh/train.jsonl", "label"), { dir: project() });
  const rows = await rowsOf("crosswoz-zh/test.jsonl");
  const scored = [];
  for (const { text, label, dialog } of rows) {
    const isRight = async (conversation?: string) => (await app.run(text, { conversation })).details.label === label;
    scored.push({ alone: await isRight(), together: await isRight(dialog) });
  }
  expect(share(scored, ({ alone }) => alone)).toBeGreaterThanOrEqual(0.93);
  expect(share(scored, ({ together }) => together)).toBeGreaterThan(share(scored, ({ alone }) => alone) + 0.01);
}, 180_000);
