import { describe, expect, test } from "vitest";
import { served } from "../server/support.js";

describe("a typed number", () => {
  const ask = async (schema: object = { type: "number" }) => {
    const main = (_: unknown, ctx: any) => ctx.question({ text: "How much?", schema });
    const { call } = await served({ agents: { main } });
    const say = async (input: string) => (await call("/v1/runs", { input, conversation: "c" })).body;
    return { call, say, runId: (await say("refund")).runId };
  };

  test.each(
    Object.entries({
      ...{ "1.000,50": 1000.5, "1,000.50": 1000.5, "12,5": 12.5, "0.125": 0.125, "0,125": 0.125, "1234.567": 1234.567 },
      ...{ "1.000.000": 1e6, "1,000,000": 1e6, "1\u202f000,50 €": 1000.5, "1'000.50": 1000.5, "₹1,00,000": 1e5 },
      ...{ "-12,50": -12.5, "1.1250": 1.125, "1 000": 1000, "1,000.500": 1000.5, "40.": 40, "$ 9.99": 9.99 },
    }),
  )("%s is %d", async (text, output) => {
    expect(await (await ask()).say(text)).toMatchObject({ output });
  });

  test.each([
    ["1.000", "1000 or as 1"],
    ["1,000", "1000 or as 1"],
    ["€12.500", "12500 or as 12.5"],
    ["-1,125", "-1125 or as -1.1250"],
    ["１.０００", "1000 or as 1"],
  ])("%s is asked for again", async (text, ways) => {
    const refusal = `"${text}" can be read in two ways, so please write it again as ${ways}`;
    const { call, say, runId } = await ask({ type: "number", maximum: 100 });
    expect(await say(text)).toMatchObject({ details: { refused: refusal } });
    const { status, body } = await call(`/v1/runs/${runId}/answer`, { value: text, typed: true });
    expect([status, body.error.message]).toEqual([400, refusal]);
    expect(await say("1")).toMatchObject({ output: 1 });
  });

  test.each(["1,0000", "1.2.3", "1,000,50", "1.000.50", "10 20", "1,000 000", "12,34.5"])(
    "%s is no number",
    async (text) => {
      expect(await (await ask()).say(text)).toMatchObject({ details: { refused: "must be number" } });
    },
  );

  test("stays text for a question that takes text", async () => {
    expect(await (await ask({ type: "string" })).say("1.000")).toMatchObject({ output: "1.000" });
  });
});
