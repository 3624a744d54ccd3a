import { OpenAICompatibleChatLanguageModel } from "@ai-sdk/openai-compatible";
import { Agent } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { ChatCompletionsModel } from "../../dist/plugins/models/chat-completions.js";
import { gate } from "../support.js";
import { type Handler, inPieces, refuse, say, sendJson, startProvider, toolCalls } from "./server.js";

/** Our model and the provider package's own, on one server. */
async function bothModels(handler: Handler) {
  const { baseUrl, requests } = await startProvider(handler);
  const dispatcher = new Agent();
  onTestFinished(() => dispatcher.destroy());
  const headers = () => ({ authorization: "Bearer old", Authorization: "Bearer key\n" });
  const config = { provider: "google", url: ({ path }: { path: string }) => baseUrl + path, headers };
  const unchanged = <T>(value: T) => value;
  const connection = { ...config, dispatcher, transformRequestBody: unchanged, transformResponseText: unchanged };
  return {
    ours: new ChatCompletionsModel("m", connection),
    theirs: new OpenAICompatibleChatLanguageModel("m", config),
    requests,
  };
}

const prompt = [{ role: "user" as const, content: [{ type: "text" as const, text: "hé" }] }];
const calls = toolCalls(["a", { n: 1 }], ["b", {}]);
const usage = {
  prompt_tokens: 9,
  total_tokens: 20,
  prompt_tokens_details: { cached_tokens: 2, cache_write_tokens: 3 },
};
const whole = JSON.stringify({ choices: [{ message: { content: "日本語" }, finish_reason: "stop" }] });

test.each<[string, Handler]>([
  ["text", say({ role: "assistant", content: "hello", refusal: null }, "stop", usage)],
  ["no usage", say("hello", "length", null)],
  ["reasoning and calls", say({ content: null, reasoning: "hm", tool_calls: calls }, "tool_calls")],
  ["both names of reasoning", say({ content: "", reasoning_content: "one", reasoning: "two" }, "eos")],
  ["a signed call", say({ tool_calls: [{ ...calls[0], extra_content: { google: { thought_signature: "s" } } }] })],
  ["a refusal", say({ refusal: "no" })],
  ["a list of parts", say({ content: [{ type: "text", text: "hello" }] })],
  ["characters cut in two", inPieces(`\uFEFF${whole}`, "application/json", () => 2)],
  ["no choice", sendJson(200, { choices: [] })],
  ["a count that is text", say("hello", "stop", { prompt_tokens: "9" })],
  ["a web page", inPieces("<html>", "text/html", () => 9)],
  ["an error", refuse(429, "slow down", { "retry-after": "3" })],
  ["an empty error", (response) => response.writeHead(503).end()],
])("a whole reply is read as the provider package reads it: %s", async (_, handler) => {
  const { ours, theirs, requests } = await bothModels(handler);
  const outcomeOf = (model: OpenAICompatibleChatLanguageModel) =>
    model.doGenerate({ prompt, temperature: 0, tools: [{ type: "function", name: "a", inputSchema: {} }] }).then(
      ({ content, finishReason, usage }) => ({ content, finishReason, usage }),
      ({ name, statusCode, responseBody, responseHeaders, data }) => {
        return { name, statusCode, responseBody, data, wait: responseHeaders?.["retry-after"] };
      },
    );
  expect(await outcomeOf(ours)).toEqual(await outcomeOf(theirs));
  expect(requests).toHaveLength(2);
  expect(requests[0]!.body).toEqual(requests[1]!.body);
  for (const { headers } of requests) {
    expect(headers).toMatchObject({ authorization: "Bearer key", "content-type": "application/json" });
  }
});

test("an abort hangs up on a whole reply", async () => {
  const controller = new AbortController();
  const closed = gate();
  const { ours } = await bothModels((response) => {
    response.on("close", () => closed.open());
    controller.abort(new Error("enough"));
  });
  await expect(ours.doGenerate({ prompt, abortSignal: controller.signal })).rejects.toThrow("enough");
  await closed;
});
