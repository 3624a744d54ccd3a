import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { createMcpHandler, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { project, start } from "../support.js";
import { fragileServer } from "./fragile-server.mjs";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const EVERYTHING = here("../../node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const reference = { command: here("../../node_modules/.bin/mcp-server-everything"), args: ["stdio"] };
const permissions = { read: [here("."), here("../../node_modules"), here("../../package.json")] };
const trusted = { permissions: { spawn: true } };
const fragile = { command: process.execPath, args: [here("fragile-server.mjs"), "stdio"] };
const patiently = { timeout: 30_000 };

const mount = (config: object, settings = {}): Promise<any> =>
  start({ plugins: { server: { use: "mcp", config, ...("url" in config ? {} : { permissions }), ...settings } } });

async function serveReference(wanted = 0) {
  const child = fork(EVERYTHING, ["streamableHttp"], {
    execArgv: ["--import", new URL("on-loopback.mjs", import.meta.url).href],
    env: { PORT: String(wanted) },
    silent: true,
  });
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL") && exited;
  onTestFinished(async () => void (await kill()));
  let output = "";
  child.stdout!.on("data", (data) => (output += data));
  const [port] = await once(child, "message");
  return { port, url: `http://127.0.0.1:${port}/mcp`, kill, count: (line: string) => output.split(line).length - 1 };
}

/** Serves a fetch-style handler on loopback. */
async function serve(handle: (request: Request) => Response | Promise<Response>): Promise<string> {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const gone = new AbortController();
    outgoing.on("close", () => gone.abort());
    const body = method === "POST" ? await buffer(incoming) : undefined;
    const response = await handle(new Request(url, { method, headers: headers as any, body, signal: gone.signal }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    for await (const chunk of response.body ?? []) outgoing.write(chunk);
    outgoing.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  return url;
}

it.each(["stdio", "HTTP"])("tells the server over %s when a call is cancelled", async (transport) => {
  const app = await mount(
    transport === "stdio" ? fragile : { url: await serve(createMcpHandler(fragileServer).fetch) },
  );
  const controller = new AbortController();
  const run = app.run({}, { agent: "server.wait", signal: controller.signal });
  await expect.poll(() => app.request("server.status"), patiently).toMatchObject({ waiting: 1, cancelled: 0 });
  controller.abort();
  expect(await run).toMatchObject({ error: { code: "CANCELLED" } });
  await expect.poll(() => app.request("server.status"), patiently).toMatchObject({ cancelled: 1 });
});

it.each(["stdio", "HTTP"])("follows a change to the tools of a server over %s", async (transport) => {
  const handler = createMcpHandler(fragileServer);
  const app = await mount(transport === "stdio" ? fragile : { url: await serve(handler.fetch) });
  const names = async () => (await app.describe("server")).tools.map(({ name }: any) => name);
  expect(await names()).not.toContain("late");
  await app.request("server.add", { name: "late" });
  handler.notify.toolsChanged();
  await expect.poll(names, patiently).toContain("late");
  expect(await app.request("server.late")).toBe("late");
});

describe.each(["stdio", "Streamable HTTP"])("the reference server over %s", (transport) => {
  it("lists its tools and answers with text, structure, blocks and errors", async () => {
    const app = await mount(transport === "stdio" ? reference : { url: (await serveReference()).url });
    expect((await app.describe("server")).tools).toContainEqual(
      expect.objectContaining({ name: "get-sum", input: expect.objectContaining({ required: ["a", "b"] }) }),
    );
    const messages = Array.from({ length: 20 }, (_, n) => `你好\n${n}`);
    const echoes = await Promise.all(messages.map((message) => app.request("server.echo", { message })));
    expect(echoes).toEqual(messages.map((message) => `Echo: ${message}`));
    expect(await app.request("server.get-structured-content", { location: "Chicago" })).toHaveProperty("temperature");
    const { parts } = await app.request("server.get-tiny-image");
    expect(parts).toContainEqual(expect.objectContaining({ type: "image", mediaType: "image/png" }));
    await expect(app.request("server.get-sum", { a: "one" })).rejects.toThrow(/expected number/i);
    await expect(app.request("server.echo", "text")).rejects.toMatchObject({ code: "INVALID_INPUT" });
    await expect(app.request("server.ecoh", {})).rejects.toThrow('did you mean "server.echo"');
  });
});

describe("a stdio server", () => {
  it("gives an agent all its tools", async () => {
    const llm = ({ messages, tools }: any) => {
      if (messages.at(-1).role === "tool") return { text: messages.at(-1).content };
      const { name } = tools.find((tool: any) => /sum/.test(tool.name));
      return { text: "", toolCalls: [{ id: "1", name, arguments: '{"a":2,"b":40}' }] };
    };
    const app = await start({
      plugins: { server: { use: "mcp", config: reference }, llm: { use: llm } },
      agents: { main: { model: "llm", tools: ["server"] } },
    });
    expect(await app.run("add them")).toMatchObject({ output: expect.stringContaining("42") });
  });

  it("gets the variables in its config and no others", async () => {
    const app = await mount({ ...reference, env: { GRANTED: "yes", PORT: 80 } });
    const env = JSON.parse(await app.request("server.get-env"));
    expect(env).toMatchObject({ GRANTED: "yes", PORT: "80" });
    expect(env.HOME).not.toBe(process.env.HOME);
    expect(env).not.toHaveProperty("VITEST");
  });

  it("reads a file only if it is granted, or has full trust", async () => {
    const path = join(project({ "private.txt": "private" }), "private.txt");
    const read = async (settings: object) => (await mount(fragile, settings)).request("server.read", { path });
    await expect(read({})).rejects.toThrow(/ENOENT|EACCES/);
    expect(await read({ permissions: { read: [...permissions.read, path] } })).toBe("private");
    expect(await read(trusted)).toBe("private");
  });

  it("offers only the tools that the config names", async () => {
    const app = await mount({ ...fragile, tools: ["status"] });
    expect((await app.describe("server")).tools).toMatchObject([{ name: "status" }]);
    await expect(app.request("server.crash")).rejects.toMatchObject({ code: "NOT_FOUND" });
    await expect(mount({ ...fragile, tools: ["staus"] }, { warm: true })).rejects.toThrow('did you mean "status"');
  });

  it("is started again, once, after a crash, and stopped on close", async () => {
    const app = await mount(fragile, trusted);
    const before = await app.request("server.status");
    const crashed = { reason: { code: "PLUGIN_CRASHED", message: expect.stringContaining("out of cheese") } };
    const calls = [app.request("server.wait"), app.request("server.crash")];
    expect(await Promise.allSettled(calls)).toMatchObject([crashed, crashed]);
    const [after, same] = await Promise.all([app.request("server.status"), app.request("server.status")]);
    expect(after.pid).not.toBe(before.pid);
    expect(same.pid).toBe(after.pid);
    await app.close();
    expect(() => process.kill(after.pid, 0)).toThrow("ESRCH");
  });

  it("is stopped when it never answers", async () => {
    const cwd = project();
    const app = await mount(
      { command: "sh", args: ["-c", "echo $$ > pid; exec sleep 60"], cwd },
      { startTimeout: "1500ms", ...trusted },
    );
    await expect(app.request("server.any")).rejects.toMatchObject({ code: "TIMEOUT" });
    await app.close();
    const pid = Number(readFileSync(join(cwd, "pid"), "utf8"));
    expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  });

  it.each([
    [{ command: "./no-such-server" }, "there is no program"],
    [{ command: "node", args: ["/nowhere/server.js"] }, /Cannot find module.*permissions: \{ read/s],
    [{ command: "node", args: ["-e", "throw new Error('needs a token')"] }, "needs a token"],
  ])("says why %j did not start", async (config, reason) => {
    await expect((await mount(config)).request("server.any")).rejects.toThrow(reason);
  });
});

describe("mcpServers, as a desktop client writes it", () => {
  it("mounts each server that is not disabled, in the sandbox", async () => {
    const url = await serve(createMcpHandler(fragileServer).fetch);
    const path = join(project({ "private.txt": "private" }), "private.txt");
    const mcpServers = {
      local: { type: "stdio", ...fragile, env: {}, autoApprove: ["read"], permissions },
      remote: { type: "http", url, env: {} },
      off: { command: "no-such-program", disabled: true },
    };
    const app = await start({ mcpServers });
    await expect(app.request("local.read", { path })).rejects.toThrow(/ENOENT|EACCES/);
    expect(await app.request("remote.read", { path })).toBe("private");
    expect(app.plugin("off")?.state).toBe("disabled");
  });

  it.each([
    [{ mcpServers: { a: { type: "sse", url: "http://a.test" } } }, "mcpServers.a.type"],
    [{ mcpServers: { a: { command: "a", timeout: 60 } } }, /mcpServers.a.timeout.*needs a unit/],
    [{ mcpServers: { a: null } }, "mcpServers.a"],
    [{ mcpServers: { a: { command: "a" } }, plugins: { a: "calculator" } }, "both mcpServers.a and plugins.a"],
  ])("refuses %j", async (config, reason) => {
    await expect(start(config)).rejects.toThrow(reason);
  });
});

describe("an HTTP server", () => {
  it("gets the config's headers, and a new session when it has forgotten the old one", async () => {
    const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();
    const url = await serve(async (request) => {
      if (request.headers.get("authorization") !== "Bearer key") return new Response("no key", { status: 401 });
      if (request.method === "GET") return new Response(null, { status: 405 });
      const id = request.headers.get("mcp-session-id");
      if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
      const transport = new WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => void sessions.set(id, transport),
      });
      await fragileServer().connect(transport);
      return transport.handleRequest(request);
    });
    await expect((await mount({ url })).request("server.status")).rejects.toThrow(/401|no key/);
    const app = await mount({ url, headers: { authorization: "Bearer key" } });
    await app.request("server.status");
    sessions.clear();
    await Promise.all([1, 2, 3, 4, 5].map(() => app.request("server.status")));
    expect(sessions.size).toBe(1);
  });

  it("fails the call that it dies in, and is used again when it is back", async () => {
    const server = await serveReference();
    const app = await mount({ url: server.url });
    await app.describe("server");
    await app.request("server.echo", { message: "first" });
    const posts = server.count("POST request");
    const call = app
      .request("server.trigger-long-running-operation", { duration: 600, steps: 1 })
      .catch((error: any) => error);
    await expect.poll(() => server.count("POST request"), patiently).toBeGreaterThan(posts);
    await server.kill();
    expect((await call).code).toMatch(/PLUGIN_CRASHED|UNAVAILABLE/);
    await expect(app.request("server.echo", { message: "down" })).rejects.toMatchObject({ code: "UNAVAILABLE" });

    const restarted = await serveReference(server.port);
    expect(await app.request("server.echo", { message: "back" })).toBe("Echo: back");
    await app.close();
    await expect.poll(() => restarted.count("session termination"), patiently).toBe(1);
  });
});

it.each([
  [{}, "either command or url"],
  [{ url: "http://a.test", env: {} }, "go with command"],
])("refuses the config %j", async (config, reason) => {
  await expect(mount(config)).rejects.toThrow(reason);
});
