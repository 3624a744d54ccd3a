import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { ROOT, start } from "../support.js";
import { answer } from "./blocking-server.mjs";

const inputSchema = { type: "object" };
const text = (text: string) => ({ type: "text", text });

/** A server written by hand, since the SDK would refuse to send most of these answers. */
async function handWritten(answer: object, tools: unknown[] = [{ name: "act", inputSchema }]) {
  const state = { calls: 0, status: 200, url: "" };
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = (await json(request)) as any;
    if (state.status !== 200) return response.writeHead(state.status, { "retry-after": "7" }).end("not now");
    if (id === undefined) return response.writeHead(202).end();
    if (method === "tools/call") state.calls++;
    const serverInfo = { name: "quirky", version: "1" };
    const replies: Record<string, object> = {
      initialize: { result: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo } },
      "tools/list": { result: { tools } },
      "tools/call": answer,
    };
    const reply = replies[method] ?? { error: { code: -32601, message: "no such method" } };
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  state.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  return state;
}

const mount = ({ url }: { url: string }, settings = {}): Promise<any> =>
  start({ plugins: { server: { use: "mcp", config: { url }, ...settings } } });
const act = async (answer: object) => (await mount(await handWritten(answer))).request("server.act");

it("offers the other tools when one is faulty, and mends what it can", async () => {
  const tools = [
    { name: "sound", inputSchema },
    { name: "hopeless", inputSchema: { type: "string" } },
    null,
    { name: "bare" },
    { name: "nulls", description: null, inputSchema: { properties: [], required: null }, outputSchema: null },
    { name: "dangling", inputSchema, outputSchema: { $ref: "#/$defs/none" } },
  ];
  const app = await mount(await handWritten({ result: { content: [text("done")] } }, tools));
  const names = ["sound", "bare", "nulls", "dangling"];
  expect((await app.describe("server")).tools).toMatchObject(names.map((name) => ({ name, input: inputSchema })));
  for (const name of names) expect(await app.request(`server.${name}`)).toBe("done");
  expect(JSON.stringify(app.logs)).toMatch(/hopeless\\" is left out: inputSchema.type/);
});

it.each([
  [{ content: [], structuredContent: { id: "seven" } }, { id: "seven" }],
  [{ content: [text("paid")] }, "paid"],
])("keeps the result %j, which misses its output schema", async (result, output) => {
  const outputSchema = { type: "object", properties: { id: { type: "number" } } };
  const server = await handWritten({ result }, [{ name: "act", inputSchema, outputSchema }]);
  const app = await mount(server);
  expect(await app.request("server.act")).toEqual(output);
  expect(server.calls).toBe(1);
  expect(JSON.stringify(app.logs)).toContain("does not fit its output schema");
});

it.each([
  { error: { code: -32602, message: "Invalid structured content for tool act" } },
  { result: { isError: true, content: [text("Output validation error: 'id' is a required property")] } },
  { result: { content: [{ type: "hologram" }] } },
])("says not to repeat a call whose result was lost: %j", async (answer) => {
  await expect(act(answer)).rejects.toMatchObject({
    retryable: false,
    message: expect.stringContaining("do not repeat"),
  });
});

it.each([
  { result: { isError: true, content: [], structuredContent: { reason: "card declined" } } },
  { result: { isError: true, content: [text("Failed")], structuredContent: { reason: "card declined" } } },
  {
    result: {
      isError: true,
      content: [text('{ "reason": "card declined" }')],
      structuredContent: { reason: "card declined" },
    },
  },
  { error: { code: -32000, message: "Failed", data: { reason: "card declined" } } },
])("gives the reason of a structured error once: %j", async (answer) => {
  const { code, message } = await act(answer).catch((error: any) => error);
  expect([code, message.split("card declined").length - 1]).toEqual(["PLUGIN_FAILED", 1]);
});

it("gives binary blocks as parts, each once", async () => {
  const content = [
    { type: "audio", data: "UklG\nRg==", mimeType: "audio/ogg; codecs=opus" },
    { type: "resource", resource: { uri: "file:///a/May%20bill.pdf", blob: "JVBERg==" } },
    { type: "resource_link", uri: "https://a.test/b", name: "b" },
  ];
  expect(await act({ result: { content, structuredContent: { pages: 2, blob: "JVBERg==" } } })).toEqual({
    parts: [
      { type: "file", mediaType: "audio/ogg", data: "UklGRg==" },
      { type: "file", mediaType: "application/octet-stream", name: "May bill.pdf", data: "JVBERg==" },
      { type: "text", text: expect.stringContaining("https://a.test/b") },
      text('{"pages":2,"blob":"[attached]"}'),
    ],
  });
});

it("shows a model a large image and the caption after it", async () => {
  const data = "A".repeat(400_000);
  const content = [{ type: "image", data, mimeType: "image/png" }, text("The total is 42")];
  const { url } = await handWritten({ result: { content } });
  let shown: any;
  const llm = ({ messages, tools }: any) => {
    shown = messages.at(-1);
    return shown.role === "tool"
      ? { text: "ok" }
      : { text: "", toolCalls: [{ id: "1", name: tools[0].name, arguments: "{}" }] };
  };
  const app = await start({
    plugins: { server: { use: "mcp", config: { url } }, llm: { use: llm } },
    agents: { main: { model: "llm", tools: ["server"] } },
  });
  await app.run("look");
  expect(shown.parts).toEqual([{ type: "image", mediaType: "image/png", data }, text("The total is 42")]);
});

it.each([
  [401, { code: "PERMISSION_DENIED" }],
  [403, { code: "PERMISSION_DENIED" }],
  [429, { code: "RATE_LIMITED", retryAfter: 7000 }],
])("reports HTTP %i by its own code, in a call and at the handshake", async (status, error) => {
  const server = await handWritten({ result: { content: [text("done")] } });
  const app = await mount(server);
  await app.describe("server");
  server.status = status;
  await expect(app.request("server.act")).rejects.toMatchObject(error);
  await expect((await mount(server)).request("server.act")).rejects.toMatchObject({ code: error.code });
  server.status = 200;
  expect(await app.request("server.act")).toBe("done");
});

it.each([{ network: ["a.test"] }, { read: ["."] }])("refuses the grant %j beside a url", async (permissions) => {
  const url = "http://127.0.0.1/mcp";
  const reason = /permissions\.(network|read): .*starts no program.*; remove/;
  await expect(mount({ url }, { permissions })).rejects.toThrow(reason);
  await expect(start({ mcpServers: { server: { url, permissions } } })).rejects.toThrow(reason);
});

const BLOCKING = join(ROOT, "test/tools/blocking-server.mjs");
const overStdio = {
  config: { command: process.execPath, args: [BLOCKING, "stdio"] },
  permissions: { read: [BLOCKING] },
};

const TRANSPORTS = ["stdio", "application/json", "text/event-stream"];

async function mountOver(type: string) {
  const server = createServer(async (request, response) => {
    const reply = request.method === "POST" && answer(await json(request));
    if (!reply) return response.writeHead(request.method === "POST" ? 202 : 405).end();
    response.writeHead(200, { "content-type": type }).end(type.startsWith("text") ? `data: ${reply}\r\n\r\n` : reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  return mount({ url }, type === "stdio" ? overStdio : {});
}

it.each(TRANSPORTS)("names the fault of a reply that cannot be read, over %s", async (type) => {
  const app = await mountOver(type);
  for (const [result, cause] of [
    ['{"content":[],"structuredContent":{"id":77,"note":"\\"}","mean":NaN}}', /not valid JSON.*NaN/],
    ["null", /not a JSON-RPC response/],
  ] as const) {
    const error = { code: "INVALID_OUTPUT", retryable: false, message: expect.stringMatching(cause) };
    await expect(app.request("server.order", { result }, { timeout: 3000 })).rejects.toMatchObject(error);
  }
  expect(await app.request("server.order")).toHaveProperty("id");
});

it.each(TRANSPORTS)("keeps every digit of a long id, over %s", async (type) => {
  const app = await mountOver(type);
  expect(await app.request("server.order")).toEqual({ id: "1234567890123456789", note: "a\u2028b" });
  expect((await app.describe("server.order")).input.properties.id.maximum).toBeTypeOf("number");
});

it("starts a stdio server again when it is stuck in a tool", async () => {
  const app = await mount({ url: "" }, overStdio);
  await app.request("server.order");
  for (const tool of ["server.hang", "server.order"])
    await expect(app.request(tool, {}, { timeout: 300 })).rejects.toMatchObject({ code: "TIMEOUT" });
  expect(await app.request("server.order")).toHaveProperty("id");
});
