import { expect, test } from "vitest";
import { cli, project } from "../support.js";
import { desk, ROUTES } from "./desk.js";

const routes = {
  billing: { description: "Charges and refunds", examples: [...ROUTES.billing.examples, "Change my plan details"] },
  tech: ROUTES.tech,
  shipping: { description: "Parcels and delivery", examples: [...ROUTES.shipping.examples, "Change my plan details"] },
};
const UNCLEAR = "change my plan details";
const echo = (input: unknown, ctx: any) => ({ desk: ctx.name, input, history: ctx.history });
const asking = (router = {}) =>
  desk({ routes, clarify: true, ...router }, { billing: echo, shipping: echo, tech: echo, human: echo });

async function answering(answer: string | ((offered: string[]) => string)) {
  const app = await asking();
  const { details } = await app.run(UNCLEAR, { conversation: "c" });
  const offered = (details.offered as any[]).map(({ agent }) => agent);
  const result: any = await app.run(typeof answer === "string" ? answer : answer(offered), { conversation: "c" });
  return { app, offered, ...result };
}

test("asks between plausible desks in their descriptions, and only then", async () => {
  const app = await asking({ clarify: "Worum geht es?" });
  const { output, details } = await app.run(UNCLEAR);
  expect(output).toMatch(/^Worum geht es\?(\n\d\. (Charges and refunds|Parcels and delivery)){2}$/);
  expect(details).toMatchObject({ by: "question", agent: null });
  expect((await app.run("I forgot my password")).details.by).toBe("classifier");
  expect((await app.run("How do I bake sourdough bread?")).details.by).toBe("fallback");
});

test.each(["2", "2.", "number 2 please", "the second one", "the last"])("%j takes the second desk", async (answer) => {
  const { output, offered, details } = await answering(answer);
  expect(output).toMatchObject({ desk: offered[1], input: UNCLEAR });
  expect(output.history.at(-1)).toEqual({ role: "user", content: answer });
  expect(details.by).toBe("answer");
});

test.each([
  ["it's about a parcel", "shipping", UNCLEAR],
  ["billing", "billing", UNCLEAR],
  ["I was charged 2 times", "billing", UNCLEAR],
  ["my invoice", "billing", UNCLEAR],
  ["neither", "human", UNCLEAR],
  ["I forgot my password", "tech", "I forgot my password"],
])("%j goes to %s, which keeps the conversation", async (answer, desk, input) => {
  const { app, output } = await answering(answer);
  expect(output).toMatchObject({ desk, input });
  expect((await app.run("2", { conversation: "c" })).output).toMatchObject({ desk, input: "2" });
});

test("an answer that says nothing is not asked about again", async () => {
  expect((await answering("hmm")).output).toMatchObject({ input: UNCLEAR });
});

test("the answer is understood from a history that the caller keeps", async () => {
  const { output, details }: any = await (await asking()).run(UNCLEAR);
  const history = [
    { role: "user" as const, content: UNCLEAR },
    { role: "assistant" as const, content: output },
  ];
  const answered = await (await asking()).run("2", { history });
  expect(answered).toMatchObject({ output: { desk: details.offered[1].agent, input: UNCLEAR } });
});

test("eval says how often it asks, and how often it offers the right desk", async () => {
  const desks = { billing: "./desk.mjs", tech: "./desk.mjs", shipping: "./desk.mjs" };
  const cwd = project({
    "conclave.yaml": JSON.stringify({ agents: { main: { mode: "router", routes, clarify: true }, ...desks } }),
    "desk.mjs": "export default () => null;",
    "rows.csv": `text,label\n${UNCLEAR},billing\n${UNCLEAR},tech\nreset my password,tech\nthe app crashes,tech\n`,
  });
  const { stdout } = await cli(["eval", "rows.csv", "--field", "text", "--expect", "label"], { cwd });
  expect(stdout.replace(/\s+/g, " ")).toMatch(
    /asked a question on 50(\.0)?% of the rows, and offered the right desk in 50/,
  );
});
