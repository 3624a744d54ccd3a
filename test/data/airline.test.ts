import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { type Handler, say, startProvider } from "../models/server.js";
import { start } from "../support.js";

const FILE = new URL("../../../shared/data/airline/conversations.jsonl", import.meta.url);
const conversations: any[][] = readFileSync(FILE, "utf8")
  .split("\n")
  .filter(Boolean)
  .map((line) => JSON.parse(line).messages);

/** What a message says, without the fields that providers differ in. */
const gist = ({ role, content, tool_calls: calls, tool_call_id: id }: any) => ({
  role,
  id,
  content: content ?? "",
  calls: calls?.map(({ id, function: { name, arguments: args } }: any) => [id, name, JSON.parse(args)]),
});

// The recorded replies are played back over HTTP, so this tests the memory and the loop, and is no model's score.
test("with default settings, the model sees each airline conversation whole at every step", async () => {
  expect(conversations).toHaveLength(100);
  let messages: any[] = [];
  // The index of the message that the model is to write next.
  let next = 0;
  let steps = 0;
  const reply: Handler = (response, request) => {
    expect.soft(request.body.messages.map(gist)).toEqual(messages.slice(0, next).map(gist));
    steps++;
    const message = messages[next] ?? { content: "The recording ends here." };
    next += 2;
    return say(message, message.tool_calls ? "tool_calls" : "stop")(response, request);
  };
  const { baseUrl, requests } = await startProvider(reply);
  const tools = [...new Set(conversations.flat().flatMap(({ name }) => name ?? []))];
  const app = await start({
    record: true,
    plugins: {
      llm: { use: "openai-compatible", config: { baseUrl, model: "m" } },
      ...Object.fromEntries(tools.map((name) => [name, { use: () => messages[next - 1].content }])),
    },
    agents: { main: { model: "llm", instructions: conversations[0]![0].content, tools } },
  });

  for (const [i, conversation] of conversations.entries()) {
    [messages, next] = [conversation, 2];
    for (const { content } of conversation.filter(({ role }) => role === "user")) {
      const result = await app.run(content, { conversation: `c${i}` });
      expect(result, `conversation ${i}`).toMatchObject({ ok: true });
      expect(await app.runs.replay(result.runId)).toEqual(result);
    }
    expect(next).toBe(conversation.length + 2);
    requests.length = 0;
  }
  // Each conversation ends with one request that has no recorded reply.
  expect(steps).toBe(conversations.flat().filter(({ role }) => role === "assistant").length + 100);
}, 180_000);
