import { join } from "node:path";
import { expect, test } from "vitest";
import { readRows } from "#config/rows.js";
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

test("a bank's router lets requests about other things fall back", async () => {
  const app = await start(routerFor("banking77/train.csv", "category"), { dir: project() });
  const requests = (await rowsOf("bfcl/BFCL_v4_parallel.json")).map(({ question }) => question[0][0].content);
  const results = await Promise.all(requests.map((text) => app.run(text)));
  expect(share(results, ({ details }) => details.by === "fallback")).toBeGreaterThanOrEqual(0.9);
}, 180_000);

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
