import { once } from "node:events";
import { pipeline } from "node:stream";
import { describe, expect, test } from "vitest";
import { startApp } from "../agent/helpers.js";
import { gate } from "../support.js";
import { delta, type Handler, SSE, say, startProvider } from "./server.js";

const PLUGINS = {
  "openai-compatible": {},
  "ai-sdk": { package: "@ai-sdk/openai-compatible", settings: { name: "acme" } },
};
const streamed = { onChunk() {} };

async function setUp(use: keyof typeof PLUGINS, handler: Handler, settings: object) {
  const { baseUrl, requests } = await startProvider(handler);
  const llm = { use, config: { ...PLUGINS[use], baseUrl, model: "m1", retryDelay: 1, ...settings } };
  return { app: await startApp({ llm }, { model: "llm" }), requests };
}

describe.each(["openai-compatible", "ai-sdk"] as const)("%s", (use) => {
  test.each([
    ["stream of text", 200, delta({ content: "x".repeat(1000) }), streamed],
    ["line of a stream", 200, "x".repeat(1000), streamed],
    ["body", 200, " ".repeat(1000), {}],
    ["error page", 500, " ".repeat(1000), {}],
  ])("hangs up on an endless %s, and does not ask again", async (_, status, piece, options) => {
    const closed = gate<unknown>();
    function* forever() {
      for (;;) yield piece;
    }
    const endless: Handler = (response) => {
      once(response, "close").then(closed.open, closed.open);
      pipeline(forever, response.writeHead(status, SSE), () => {});
    };
    const { app, requests } = await setUp(use, endless, { maxReplySize: "100KB" });
    expect(await app.run("hi", options)).toMatchObject({
      error: { code: "TOO_LARGE", message: expect.stringContaining("maxReplySize") },
    });
    await closed;
    expect(requests).toHaveLength(1);
  });

  test("counts each reply by itself", async () => {
    const { app } = await setUp(use, say("x".repeat(60_000)), { maxReplySize: "100KB" });
    for (const options of [{}, streamed, {}]) expect(await app.run("hi", options)).toMatchObject({ ok: true });
  });
});

test("the endless stream of a model made in code is cancelled", async () => {
  const cancelled = gate();
  const stream = new ReadableStream({
    pull: (controller) => controller.enqueue({ type: "tool-input-delta", id: "1", delta: "x".repeat(10_000) }),
    cancel: () => cancelled.open(),
  });
  const use = { specificationVersion: "v3", modelId: "m", doGenerate() {}, doStream: () => ({ stream }) };
  const app = await startApp({ llm: { use } }, { model: "llm" });
  expect(await app.run("hi", streamed)).toMatchObject({ error: { code: "TOO_LARGE" } });
  await cancelled;
});

test.each<[string, Handler, object]>([
  ["before its headers", () => {}, {}],
  ["in its body", (response) => response.writeHead(200).write("{"), {}],
  ["in its stream", (response) => response.writeHead(200, SSE).write(delta({ content: "a" })), streamed],
])("a model that stalls %s is reported as stalled", async (_, handler, options) => {
  const { app } = await setUp("openai-compatible", handler, { stallTimeout: 50, retries: 0 });
  expect(await app.run("hi", options)).toMatchObject({
    error: { code: "UNAVAILABLE", message: expect.stringMatching(/^model "llm" stalled.*stallTimeout$/) },
  });
});
