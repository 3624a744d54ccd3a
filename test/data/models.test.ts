import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { drain, startApp } from "../agent/helpers.js";
import { type Handler, inPieces, say, startProvider, toolCalls } from "../models/server.js";

const DATA = fileURLToPath(new URL("../../../shared/data", import.meta.url));
const read = (...path: string[]) => readFileSync(join(DATA, ...path), "utf8");
const lines = (text: string) => text.split("\n").filter(Boolean);
const parseLines = (text: string): any[] => lines(text).map((line) => JSON.parse(line));

/** What a recording holds, worked out from its JSON with none of the product's code. */
function readRecording(file: string) {
  const text = read("provider-responses", file);
  const isStream = !file.endsWith(".json");
  const framed = file.endsWith(".txt") ? [...lines(text), "[DONE]"].map((line) => `data: ${line}\n\n`).join("") : text;
  const events = isStream ? parseLines(framed.replace(/^data: (\[DONE\])?/gm, "")) : [JSON.parse(text)];
  const choices = events.flatMap((event) => event.choices ?? []);
  const messages = choices.map((choice) => choice.message ?? choice.delta);
  const calls: { id: string; name: string; arguments: string }[] = [];
  for (const { id, function: called } of messages.flatMap((message) => message.tool_calls ?? [])) {
    if (id) calls.push({ id, name: called.name, arguments: "" });
    calls.at(-1)!.arguments += called.arguments ?? "";
  }
  const usage = events.findLast((event) => event.usage)?.usage ?? { prompt_tokens: 0, total_tokens: 0 };
  return {
    isStream,
    framed,
    refusal: events[0].error?.message,
    isCutOff: choices.some((choice) => choice.finish_reason === "length"),
    reply: {
      text: messages.map((message) => message.content ?? "").join(""),
      reasoning: messages.map((message) => message.reasoning_content ?? message.reasoning ?? "").join("") || undefined,
      toolCalls: calls.length ? calls : undefined,
    },
    usage: { inputTokens: usage.prompt_tokens, outputTokens: usage.total_tokens - usage.prompt_tokens },
  };
}

describe("recorded provider replies", () => {
  const files = readdirSync(join(DATA, "provider-responses"), { recursive: true, encoding: "utf8" });
  const recordings = files.filter((file) => /\.(json|txt|sse)$/.test(file));

  test("are all found", () => expect(recordings).toHaveLength(22));

  test.each(recordings)("%s is read right, whole and in pieces", async (file) => {
    const { isStream, framed, refusal, isCutOff, reply, usage } = readRecording(file);
    const type = isStream ? "text/event-stream" : "application/json";
    const seeded = (max: number) => {
      const sizes = fc.sample(fc.noBias(fc.integer({ min: 1, max })), { seed: max, numRuns: 500 });
      let i = 0;
      return () => sizes[i++ % sizes.length]!;
    };
    // The smallest recordings go a byte at a time, which splits every character and delimiter in them.
    const cuts = [() => Number.POSITIVE_INFINITY, seeded(1000), seeded(framed.length < 4000 ? 1 : 100)];
    const { baseUrl } = await startProvider(...cuts.map((cut) => inPieces(framed, type, cut, refusal ? 400 : 200)));
    const llm = { use: "openai-compatible", config: { baseUrl, model: "m", retries: 0 } };
    const app = await startApp({ llm }, { model: "llm" });
    const request = { messages: [{ role: "user", content: "hi" }] };

    for (const _ of cuts) {
      const streamed = isStream ? await drain(app.stream(request, { agent: "llm" })) : undefined;
      const result: any = streamed?.result ?? (await app.run(request, { agent: "llm" }));
      expect(result.usage).toEqual(usage);
      if (streamed) expect(streamed.text).toBe(reply.text);
      if (refusal) expect(result.error).toEqual({ code: "PLUGIN_FAILED", message: expect.stringContaining(refusal) });
      else if (isCutOff)
        expect(result.error).toMatchObject({ code: "INVALID_OUTPUT", message: expect.stringContaining("cut off") });
      else expect(result.output).toEqual(reply);
    }
  });
});

const TYPES: Record<string, string | undefined> = { dict: "object", float: "number", tuple: "array", any: undefined };

/** The data set writes Python's names for types. */
function toJsonSchema(parameters: object) {
  const mapType = (key: string, value: unknown) =>
    key === "type" && typeof value === "string" && value in TYPES ? TYPES[value] : value;
  return JSON.parse(JSON.stringify(parameters, mapType));
}

/** Each argument lists its acceptable values, where "" means that it may be left out. This takes the first. */
function firstChoice(value: any): any {
  if (Array.isArray(value)) return value.map(firstChoice);
  if (typeof value !== "object" || value === null) return value;
  const chosen = Object.entries<any>(value).map(([key, options]) => [
    key,
    Array.isArray(options) ? options[0] : options,
  ]);
  return Object.fromEntries(
    chosen.filter(([, first]) => first !== "").map(([key, first]) => [key, firstChoice(first)]),
  );
}

// The expected calls are replayed, so this tests the plumbing and is no model's score.
test.each(["multiple", "parallel"])("the calls of each BFCL %s case reach the right tools", async (set) => {
  const cases = parseLines(read("bfcl", `BFCL_v4_${set}.json`));
  const answers = parseLines(read("bfcl", "possible_answer", `BFCL_v4_${set}.json`));
  expect(cases).toHaveLength(200);
  let reply: Handler;
  const { baseUrl, requests } = await startProvider((response, request) => reply(response, request));

  for (const [i, { id, question, function: functions }] of cases.entries()) {
    const expected: [string, unknown][] = answers[i].ground_truth
      .flatMap(Object.entries)
      .map(([name, args]: [string, unknown]) => [name, firstChoice(args)]);
    reply = (response, request) => {
      const { tools, messages } = request.body;
      const alias = (name: string) => tools[functions.findIndex((each: any) => each.name === name)].function.name;
      const tool_calls = toolCalls(...expected.map(([name, args]): [string, unknown] => [alias(name), args]));
      return (messages.at(-1).role === "tool" ? say("done") : say({ tool_calls }, "tool_calls"))(response, request);
    };

    const received: [string, unknown][] = [];
    const plugins = functions.map(({ name }: any) => [name, { use: (args: unknown) => received.push([name, args]) }]);
    const tools = functions.map(({ name, description, parameters }: any) => ({
      name,
      description,
      input: toJsonSchema(parameters),
    }));
    const llm = { use: "openai-compatible", config: { baseUrl, model: "m" } };
    const app = await startApp({ llm, ...Object.fromEntries(plugins) }, { model: "llm", tools });
    const result = await app.run(question[0].at(-1).content);
    await app.close();

    const { body } = requests.at(-1)!;
    expect(result, id).toMatchObject({ output: "done" });
    expect.soft(received, `${id} ${JSON.stringify(body.messages.at(-1))}`).toEqual(expected);
    const name = expect.stringMatching(/^[\w-]{1,64}$/);
    const offered = tools.map(({ description, input }: any) => ({ name, description, parameters: input }));
    expect(
      body.tools.map((tool: any) => tool.function),
      id,
    ).toEqual(offered);
  }
});
