import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { start } from "../support.js";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** Records each request's key. With `drops`, it cuts the connection, as a provider that has acted may. */
async function provider({ drops }: { drops: boolean }) {
  const keys: unknown[] = [];
  const server = createServer(({ headers, socket }, response) => {
    keys.push(headers["idempotency-key"]);
    if (drops) socket.destroy();
    else response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { keys, url, tool: { use: "http", config: { hosts: [url], methods: ["GET", "POST"] } } };
}

/** Makes a call that fails, makes it again by resuming, and then makes it in another run. */
async function tries(pay: object, agent: string, input: unknown) {
  const own: string[] = [];
  const note = (payload: unknown, ctx: any) => own.push(ctx.idempotencyKey) && ctx.next(payload);
  const plugins = { pay: { ...pay, middleware: [note] } };
  const app = await start({ record: true, plugins, agents: { main: { mode: "pipeline", stages: [agent] } } });
  const runId = "注文 7\r\n";
  const results = [await app.run(input, { runId }), await app.runs.resume(runId), await app.run(input)];
  return { messages: results.map(({ error }) => error?.message), key: hash("sha256", own[0]) };
}

test("a POST that was cut off is sent again with the same key", async () => {
  const { keys, url, tool } = await provider({ drops: true });
  const { key } = await tries(tool, "pay", { url, method: "POST" });
  expect(keys).toEqual([key, key, expect.not.stringContaining(key)]);
});

test("a GET has no key, a caller's own key stands, and two POSTs of one run differ", async () => {
  const { keys, url, tool } = await provider({ drops: false });
  const post = { url, method: "POST" };
  const main = async (_: unknown, ctx: any) => {
    for (const input of [{ url }, { ...post, headers: { "Idempotency-Key": "mine" } }, post, post]) {
      await ctx.request("pay", input);
    }
  };
  await (await start({ plugins: { pay: tool }, agents: { main } })).request("main");
  expect(keys.slice(0, 2)).toEqual([undefined, "mine"]);
  expect(new Set(keys).size).toBe(4);
});

test.each([
  ["command", "pay", { command: "sh", args: ["-c", "echo $CONCLAVE_IDEMPOTENCY_KEY >&2; exit 1"] }],
  ["mcp", "pay.key", { command: process.execPath, args: [here("fragile-server.mjs"), "stdio", "key"] }],
])("a program of %s gets the same key when its call is made again", async (use, agent, config) => {
  const permissions = { read: [here("."), here("../../node_modules"), here("../../package.json")] };
  const { messages, key } = await tries({ use, config, permissions }, agent, {});
  expect(messages.map((message) => message?.includes(key))).toEqual([true, true, false]);
});
