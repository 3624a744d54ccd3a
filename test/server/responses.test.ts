import { createOpenAI } from "@ai-sdk/openai";
import { generateText, type ModelMessage, streamText } from "ai";
import { ConclaveError, type Context } from "conclave-agents";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { servedWithAuth } from "./identities.js";
import { served } from "./support.js";

/** Answers with all that has been said, a word at a time. */
async function recap(input: any, ctx: Context) {
  const said = [...(ctx.history ?? []).map(({ content }) => content), input.parts?.at(-1).mediaType ?? input];
  const text = `heard ${said.join(" + ")}`;
  for (const word of text.split(/(?<= )/)) await ctx.write(word);
  return text;
}
const team = { record: true, agents: { main: recap } };
const openAi = (url: string, apiKey = "none") => new OpenAI({ baseURL: `${url}/v1`, apiKey });

test("previous_response_id goes on from a response, streamed or not, and can branch from an earlier one", async () => {
  const { responses } = openAi((await served(team)).url);
  const first = await responses.create({ model: "main", input: "a", instructions: "ignored" });
  const second = await responses.stream({ model: "main", input: "b", previous_response_id: first.id }).finalResponse();
  const third = await responses.create({ model: "main", input: "c", previous_response_id: second.id });
  const branch = await responses.create({ model: "main", input: "d", previous_response_id: first.id });
  expect([first, third, branch].map(({ output_text }) => output_text)).toEqual([
    "heard a",
    "heard a + heard a + b + heard a + heard a + b + c",
    "heard a + heard a + d",
  ]);
});

test("the AI SDK's OpenAI provider holds a conversation on its defaults, which refer to earlier replies", async () => {
  const model = createOpenAI({ baseURL: `${(await served(team)).url}/v1`, apiKey: "none" })("main");
  const image = { type: "image" as const, image: Buffer.from("png"), mediaType: "image/png" };
  const asked = { role: "user" as const, content: [{ type: "text" as const, text: "look" }, image] };
  const first = await generateText({ model, messages: [asked] });
  expect(first.text).toBe("heard image/png");
  const second = streamText({ model, messages: [asked, ...first.response.messages, { role: "user", content: "b" }] });
  expect([await second.text, await second.finishReason]).toEqual([
    expect.stringMatching(/^heard look.* \+ heard image\/png \+ b$/s),
    "stop",
  ]);
});

test("another customer's response is not found", async () => {
  const { url, ada, bob } = await servedWithAuth(team);
  const { id } = await openAi(url, ada.token).responses.create({ model: "main", input: "secret" });
  const stolen = openAi(url, bob.token).responses.create({ model: "main", input: "b", previous_response_id: id });
  await expect(stolen).rejects.toMatchObject({ status: 404 });
});

test("a failure after an effect is not retried, and one in a stream reaches the client", async () => {
  let paid = 0;
  const main = async (_: unknown, ctx: Context) => {
    await ctx.write("One moment");
    await ctx.request("pay");
    throw new ConclaveError("UNAVAILABLE", "the model is away");
  };
  const { url } = await served({ plugins: { pay: () => ++paid }, agents: { main } });
  const model = createOpenAI({ baseURL: `${url}/v1`, apiKey: "none" })("main");
  await expect(generateText({ model, prompt: "refund" })).rejects.toThrow("the model is away");
  expect(paid).toBe(1);
  await expect(openAi(url).responses.stream({ model: "main", input: "a" }).finalResponse()).rejects.toThrow("is away");
});

test("a question is the reply, and the next response answers it", async () => {
  const main = async (_: unknown, ctx: Context) => `order ${await ctx.question({ text: "Which order?" })}`;
  const { responses } = openAi((await served({ record: true, agents: { main } })).url);
  const asked = await responses.create({ model: "main", input: "where is it" });
  const answered = await responses.create({ model: "main", input: "A-1", previous_response_id: asked.id });
  expect([asked.output_text, answered.output_text]).toEqual(["Which order?", "order A-1"]);
});

test("questions in a row are each answered, and stay in the history as they were asked", async () => {
  const main = async (input: string, ctx: Context) => {
    if (input === "recap") return recap(input, ctx);
    const order = await ctx.question({ text: "Which order?", schema: { type: "integer" } });
    return `${await ctx.question({ text: "How much?" })} for ${order}`;
  };
  const { url } = await served({ agents: { main } });
  const model = createOpenAI({ baseURL: `${url}/v1`, apiKey: "none" })("main");
  const messages: ModelMessage[] = [];
  let [previous, byId, byReference]: (string | undefined)[] = [];
  for (const input of ["refund", "no idea", "7", "40", "recap"]) {
    const request = { model: "main", input, previous_response_id: previous, user: "ada" };
    ({ id: previous, output_text: byId } = await openAi(url).responses.create(request));
    messages.push({ role: "user", content: input });
    const { text, response } = await generateText({ model, messages });
    messages.push(...response.messages);
    byReference = text;
  }
  const again = "That answer does not fit: must be integer. Which order?";
  const heard = `heard refund + Which order? + no idea + ${again} + 7 + How much? + 40 + 40 for 7 + recap`;
  expect([byId, byReference]).toEqual([heard, heard]);
});
