import { expect, test } from "vitest";
import { start } from "../support.js";

const PADDING = " and more".repeat(12);

function desks() {
  const first = (text: string, ctx: any) => (text === "pass" ? ctx.setDetails({ handoff: "second" }) : "noted");
  const second = (_: unknown, ctx: any) => ctx.history.map(({ content }: any) => content.replace(PADDING, ""));
  const main = { mode: "router", routes: { first: { match: "." }, second: {} } };
  return start({ record: true, plugins: { first, second }, agents: { main } });
}

const said = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => [`${from + i}`, "noted"]).flat();

test.each([1, 2, 3, 4, 7, 50, 260])(
  "an agent that takes over after %i turns gets the latest, in order",
  async (turns) => {
    const app = await desks();
    for (let n = 0; n < turns; n++) await app.run(n + PADDING, { conversation: "c" });
    const { output, runId } = await app.run("pass", { conversation: "c" });
    expect(output.length / 2).toBeGreaterThanOrEqual(Math.min(turns, 25));
    expect(output).toEqual(said(turns - output.length / 2, turns));
    expect(await app.runs.replay(runId)).toMatchObject({ output });
  },
);

test("a caller's history replaces all that was set aside", async () => {
  const app = await desks();
  for (let n = 0; n < 12; n++) await app.run(`old${PADDING}`, { conversation: "c" });
  await app.run(`0${PADDING}`, { conversation: "c", history: [] });
  for (let n = 1; n < 6; n++) await app.run(n + PADDING, { conversation: "c" });
  expect((await app.run("pass", { conversation: "c" })).output).toEqual(said(0, 6));
});

test("the record of a turn does not grow with the conversation", async () => {
  const app = await desks();
  const sizes = [];
  for (let n = 0; n < 40; n++) {
    const { runId } = await app.run(n + PADDING, { conversation: "c" });
    sizes.push(JSON.stringify(await app.runs.trace(runId)).length);
  }
  expect(Math.max(...sizes.slice(30))).toBeLessThan(1.1 * Math.max(...sizes.slice(0, 10)));
});
