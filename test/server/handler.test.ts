import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener, serve as serveHono } from "@hono/node-server";
import type { Context } from "conclave-agents";
import { createHandler, type Handler, type HandlerOptions } from "conclave-agents/server";
import express from "express";
import { Hono } from "hono";
import OpenAI from "openai";
import { describe, expect, onTestFinished, test } from "vitest";
import { start } from "../support.js";
import { client, held } from "./support.js";

const BASE = "/api/desk";
const ADA = { cookie: "ada" };

const HOSTS: Record<string, (handler: Handler) => Server> = {
  Express: ({ fetch }) =>
    express()
      .use(BASE, getRequestListener(fetch, { overrideGlobalObjects: false }))
      .listen(0, "127.0.0.1"),
  Hono({ fetch }) {
    const hono = new Hono().all(`${BASE}/*`, (c) => fetch(c.req.raw));
    return serveHono({ fetch: hono.fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false }) as Server;
  },
};

async function handlerOf(main: unknown, options: HandlerOptions = {}) {
  const app = await start({ record: true, drain: 200, agents: { main } });
  const identify = ({ headers }: Request) => (headers.has("cookie") ? { user: headers.get("cookie")! } : null);
  const handler = await createHandler(app, { basePath: BASE, identify, reconnect: 0, ...options });
  onTestFinished(() => handler.close());
  return handler;
}

describe.each(Object.entries(HOSTS))("inside %s", (_, host) => {
  async function mounted(main: unknown, options?: HandlerOptions) {
    const server = host(await handlerOf(main, options));
    await once(server, "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    return client(`http://127.0.0.1:${(server.address() as AddressInfo).port}${BASE}`);
  }

  test("the host names the user, and a request that it does not name is refused", async () => {
    const { url, call } = await mounted((_: unknown, ctx: Context) => ctx.user);
    const run = async () => (await call("/v1/runs", { input: 1, user: "bob" }, ADA)).body;
    const [first, second] = [await run(), await run()];
    expect([first.output, first.runId === second.runId]).toEqual(["ada", false]);
    expect((await call("/v1/runs", { input: 1 })).status).toBe(401);
    expect((await call("/v1/runs", { input: 1 }, { ...ADA, origin: "https://example.com" })).status).toBe(403);
    const queued = await call("/v1/runs", { input: 1, mode: "queue" }, ADA);
    expect((await fetch(new URL(queued.headers.get("location")!, url), { headers: ADA })).status).toBe(200);
  });

  test("a stream arrives as it is written, and a client that leaves stops its run", async () => {
    const { use, stopped } = held();
    const { url } = await mounted(use);
    const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", defaultHeaders: ADA });
    const messages = [{ role: "user" as const, content: "hi" }];
    for await (const { choices } of await openai.chat.completions.create({ model: "main", messages, stream: true })) {
      expect(choices[0]?.delta.content).toBe("working");
      break;
    }
    expect(await stopped).toBe("CANCELLED");
  });

  test("a large body passes whole, and one past the limit is refused", async () => {
    const { call } = await mounted((input: string) => input.length, { maxBody: 1e6 });
    expect((await call("/v1/runs", { input: "é".repeat(4e5) }, ADA)).body.output).toBe(4e5);
    expect((await call("/v1/runs", { input: "é".repeat(6e5) }, ADA)).status).toBe(413);
  });
});

test("a handler is never open, and a fault in the host's function is not shown", async () => {
  await expect(handlerOf(() => 1, { identify: undefined })).rejects.toThrow("needs identify");
  for (const identify of [() => Promise.reject(new Error("INTERNAL")), () => ({ user: "" })]) {
    const response = await (await handlerOf(() => 1, { identify })).fetch(new Request(`http://host${BASE}/v1/me`));
    expect([response.status, (await response.text()).includes("INTERNAL")]).toEqual([500, false]);
  }
});

test("the entry points for bundlers export all that the package's own do", async () => {
  const names = async (path: string) => Object.keys(await import(path)).sort();
  expect(await names("#external/index.js")).toEqual(await names("#index.js"));
  expect(await names("#external/server.js")).toEqual(await names("#server/index.js"));
});

test("behind a body parser, a request fails at once and names the fix", async () => {
  const listener = getRequestListener((await handlerOf(() => 1)).fetch, { overrideGlobalObjects: false });
  const server = express().use(express.json(), listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { call } = client(`http://127.0.0.1:${(server.address() as AddressInfo).port}${BASE}`);
  expect((await call("/v1/runs", { input: 1 }, ADA)).body.error.message).toContain("before any body parser");
});

test("a followed conversation ends when its user signs out, and tells nothing more", async () => {
  let session: { user: string } | null = { user: "ada" };
  const app = await start({ record: true, agents: { main: (input: unknown) => input } });
  const handler = await createHandler(app, { identify: () => session });
  const followed = await handler.fetch(new Request("http://shop.example/v1/conversations/c/events"));
  session = null;
  await app.run("said after signing out", { user: "ada", conversation: "c" });
  expect(await followed.text()).not.toContain("signing out");
});
