import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { Context } from "conclave-agents";
import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { a2a, message } from "./a2a-client.js";
import { type Bearer, servedWithAuth } from "./identities.js";

const CUSTOMERS = 200;

/** Asks seldom, since all the customers ask at once. */
const until = <T>(check: () => T | Promise<T>) => vi.waitUntil(check, { interval: 500, timeout: 240_000 });

/**
 * Sends one message, and gives all that came back. Every customer uses the same conversation id, key and claimed user,
 * so only their tokens tell them apart. A new protocol joins the test with one entry here.
 */
type Protocol = (customer: Bearer, text: string, key: string) => Promise<string>;
const SHARED = { conversation: "shared", user: "victim" };

const chat = ({ url, token }: Bearer, content: string, key: string, stream: boolean) =>
  new OpenAI({ baseURL: `${url}/v1`, apiKey: token, maxRetries: 0 }).chat.completions
    .create(
      { model: "main", user: SHARED.user, stream, messages: [{ role: "user", content }] },
      { headers: { "idempotency-key": key } },
    )
    .asResponse()
    .then((response) => response.text(), String);

const PROTOCOLS: Record<string, Protocol> = {
  REST: async ({ send }, input) => (await send("/v1/runs", { ...SHARED, input })).text(),
  "REST stream": async ({ send }, input, runId) =>
    (await send("/v1/runs", { ...SHARED, input, runId, mode: "stream" })).text(),
  async "REST queue"({ call }, input, runId) {
    await call("/v1/runs", { ...SHARED, input, runId, mode: "queue" });
    return JSON.stringify(await until(async () => (await call(`/v1/runs/${runId}`)).body.result));
  },
  chat: (customer, text, key) => chat(customer, text, key, false),
  "chat stream": (customer, text, key) => chat(customer, text, key, true),
  responses: async ({ send }, input, key) =>
    (await send("/v1/responses", { ...SHARED, model: "main", input, stream: true }, { "idempotency-key": key })).text(),
  async useChat({ send }, text, id) {
    const messages = [{ id, role: "user", parts: [{ type: "text", text }] }];
    return (await send("/api/chat", { id: SHARED.conversation, user: SHARED.user, messages })).text();
  },
  async A2A(customer, text, messageId) {
    const { post } = a2a(customer);
    const stream = await post("SendStreamingMessage", message(text, { messageId, contextId: SHARED.conversation }));
    return stream.text();
  },
  async MCP({ url, token }, input) {
    const client = new Client({ name: "test", version: "1" });
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
    const call = client.callTool({ name: "main", arguments: { input, conversation: SHARED.conversation } });
    return JSON.stringify(await call.finally(() => client.close()));
  },
};

/** Repeats every marker that it is shown, so a leak through a memory or a cache reaches the answer. */
function parrot({ messages }: { messages: { content: unknown }[] }, ctx: Context) {
  const text = `I know ${markersIn(JSON.stringify([messages, ctx.history])).join(" ")}`;
  if (String(messages.at(-1)?.content).includes("break")) throw new Error(text);
  return { text };
}

const markersIn = (text: string) => [...new Set(text.match(/MARKER\d+X/g))];

const team = {
  plugins: { llm: { use: parrot, middleware: ["cache"] }, memories: "recall" },
  agents: {
    main: { mode: "router", routes: { desk: { match: ["."] } } },
    desk: { model: "llm", recall: "memories", middleware: ["cache"] },
  },
};

/** Collects a conversation's events until it is told to stop. */
async function follow({ send }: Bearer): Promise<{ text: string; stop(): void }> {
  const stopping = new AbortController();
  const { body } = await send("/v1/conversations/shared/events?user=customer0", undefined, {}, stopping.signal);
  const follower = { text: "", stop: () => stopping.abort() };
  const write = (piece: string) => {
    follower.text += piece;
  };
  body!
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write }))
    .catch(() => {});
  return follower;
}

test(`no marker of ${CUSTOMERS} customers reaches another`, { timeout: 300_000 }, async () => {
  const { app, as } = await servedWithAuth(team, { limits: { requestsPerMinute: 100_000 } });
  const protocols = Object.entries(PROTOCOLS);
  const customers = await Promise.all(Array.from({ length: CUSTOMERS }, (_, n) => as(`customer${n}`)));

  const converse = async (customer: Bearer, n: number) => {
    const marker = `MARKER${n}X`;
    const follower = await follow(customer);
    // Each customer starts at another protocol, so that all are in use at once.
    const turns = protocols.map((_, turn) => protocols[(n + turn) % protocols.length]!);
    for (const [turn, [name, say]] of turns.entries()) {
      // After the first message, every customer sends the very same text.
      const answer = await say(customer, turn === 0 ? `my code is ${marker}` : "what is my code", name);
      expect(markersIn(answer), `${name}: ${answer}`).toEqual([marker]);
    }
    const [name, say] = turns[0]!;
    expect(markersIn(await say(customer, "break my code", `${name} again`)), `a failure over ${name}`).toEqual([]);
    await until(() => follower.text.includes(marker));
    follower.stop();
    expect(markersIn(follower.text)).toEqual([marker]);
  };
  await Promise.all(customers.map(converse));

  const snoop = async ({ send }: Bearer, n: number) => {
    const neighbour = `customer${(n + 1) % CUSTOMERS}`;
    const theirs = (await app.runs.list({ user: neighbour })).runs.at(-1)!;
    const paths = [
      ...["/v1/runs", "/v1/conversations", "/v1/conversations/shared"].map((path) => `${path}?user=${neighbour}`),
      ...["/v1/runs?words=code", `/v1/runs/${theirs.id}`, `/v1/runs/${theirs.id}/trace`, "/v1/plugins"],
    ];
    const seen = await Promise.all(paths.map(async (path) => (await send(path)).text()));
    expect(markersIn(seen.join())).toEqual([`MARKER${n}X`]);
  };
  await Promise.all(customers.map(snoop));
});
