import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { evaluate, inline, jsonl } from "../eval/support.js";
import { project, ROOT } from "../support.js";

const PAIRS = join(ROOT, "../shared/data/llmbar/pairs.jsonl");
const REWARDS = join(ROOT, "../shared/data/airline/rewards.jsonl");
const JUDGES = ["GPT-4", "ChatGPT", "PaLM2", "LLaMA2", "Falcon"];
const PAIRWISE = "--field input --expect label --pairwise output_1,output_2 --json";

const rowsOf = (file: string) =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Each judge gives the text that it gave when it saw the two answers in this order. */
const judges = (files: Record<string, string> = {}) =>
  project({
    "conclave.yaml": `agents:
      panel: { mode: debate, rounds: 1, members: [${JUDGES}] }
      ${JUDGES.map((name) => `${name}: ${inline("recorded")}`).join("\n      ")}`,
    "recorded.mjs": `import { readFileSync } from "node:fs";
      const replies = new Map();
      for (const line of readFileSync(${JSON.stringify(PAIRS)}, "utf8").trim().split("\\n")) {
        const { input, output_1, output_2, judges } = JSON.parse(line);
        replies.set(JSON.stringify([input, output_1, output_2]), (name) => judges[name][0].reply);
        replies.set(JSON.stringify([input, output_2, output_1]), (name) => judges[name][1].reply);
      }
      export default ({ input, a, b }, ctx) => replies.get(JSON.stringify([input, a, b]))(ctx.name);`,
    ...files,
  });

test("GPT-4's recorded replies give its five published LLMBar figures", async () => {
  const { json } = await evaluate(judges(), `${PAIRWISE} --agent GPT-4 --by set`, PAIRS);
  const figures = json.groups.map(({ name, accuracy }: any) => [name, (100 * accuracy).toFixed(1)]);
  expect(Object.fromEntries(figures)).toEqual({
    Natural: "95.5",
    Neighbor: "78.7",
    GPTInst: "86.4",
    GPTOut: "77.7",
    Manual: "80.4",
  });
  console.log(JSON.stringify(json.judge));
});

test("on rows that it was not fitted on, a panel of the five judges does not beat the best one", async () => {
  const half = (parity: number) => jsonl(rowsOf(PAIRS).filter((_, i) => i % 2 === parity));
  const { json } = await evaluate(judges({ even: half(0), rows: half(1) }), `${PAIRWISE} --agent panel --fit even`);
  console.log(JSON.stringify([json.accuracy, json.callsPerRow, json.fit, json.debate]));
  expect(json).toMatchObject({ rows: 209, fit: { rows: 210, overlap: 0 }, debate: { versusBest: { name: "GPT-4" } } });
  expect(json.debate.versusBest.p).toBeGreaterThan(0.05);
  expect(json.debate.versusVote.p).toBeLessThan(0.001);
  expect(json.debate.versusVote.change).toBeGreaterThan(0);
});

test("the airline's recorded rewards give the published pass^1 to pass^4", async () => {
  const rewards = rowsOf(REWARDS);
  const dir = project({
    "conclave.yaml": `agents: { main: ${inline("recorded")} }`,
    "recorded.mjs": `const left = ${JSON.stringify(rewards)};
      export default (task) => left.splice(left.findIndex((each) => each.task === task), 1)[0].reward;`,
    rows: jsonl(rewards.filter(({ trial }) => trial === 0).map(({ task }) => ({ task, solved: 1 }))),
  });
  const { json } = await evaluate(dir, "--field task --expect solved --trials 4 --json");
  expect(json.passes.map(({ all }: any) => all.accuracy.toFixed(3))).toEqual(["0.420", "0.273", "0.220", "0.200"]);
});
