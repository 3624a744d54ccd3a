import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { type Context, definePlugin, filePart } from "conclave-agents";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { CLI, cli, gate, project } from "../support.js";
import { echo, held, served } from "./support.js";

const ERAS = [
  ["2025", "legacy"],
  ["2026", { pin: "2026-07-28" }],
] as const;

describe.each(ERAS)("a client of the %s protocol", (_, mode) => {
  const connect = async (transport: Parameters<Client["connect"]>[0]) => {
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
    onTestFinished(() => client.close());
    await client.connect(transport);
    return client;
  };
  const overHttp = async (config: object, reconnect = 0) => {
    const { url } = await served(config, { token: "t", reconnect });
    const requestInit = { headers: { authorization: "Bearer t" } };
    return connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  };

  test("lists and calls the exposed agents over HTTP", async () => {
    const add = definePlugin({
      description: "Adds",
      input: z.object({ a: z.number(), b: z.number() }),
      execute: ({ a, b }) => ({ sum: a + b }),
    });
    const main = (input: string, ctx: Context) => `${input} in ${ctx.conversation}`;
    const client = await overHttp({
      plugins: { tool: echo },
      agents: { main: { use: main }, "math.add": { use: add, expose: true }, inner: { use: echo } },
    });
    expect((await client.listTools()).tools).toMatchObject([
      { name: "main", inputSchema: { required: ["input"] } },
      { name: "math_add", description: "Adds", inputSchema: { required: ["a", "b"] } },
    ]);
    const call = (name: string, args: object) => client.callTool({ name, arguments: { ...args } });
    expect((await call("main", { input: "hi", conversation: "c" })).content).toEqual([
      { type: "text", text: "hi in c" },
    ]);
    expect((await call("math_add", { a: 1, b: 2 })).structuredContent).toEqual({ sum: 3 });
    for (const name of ["math_add", "main"]) {
      const failure = { isError: true, content: [{ text: expect.stringContaining("INVALID_INPUT") }] };
      expect(await call(name, { a: "1" })).toMatchObject(failure);
    }
    for (const name of ["inner", "tool"]) await expect(call(name, { input: 1 })).rejects.toThrow("there is no tool");
  });

  test("tells apart agents whose names are not ASCII", async () => {
    const agent = { use: (_: unknown, ctx: Context) => ctx.name, expose: true };
    const client = await overHttp({ entry: "客服", agents: { 客服: agent, 销售: agent } });
    const { tools } = await client.listTools();
    expect(tools.map(({ title }) => title)).toEqual(["客服", "销售"]);
    for (const { name, title } of tools) {
      expect(name).toMatch(/^tool_\w{8}$/);
      expect((await client.callTool({ name, arguments: { input: "x" } })).content).toMatchObject([{ text: title }]);
    }
  });

  test("hears streamed text as progress, and cancels the run by leaving", async () => {
    const main = held();
    const client = await overHttp({ agents: { main: { use: main.use } } });
    const heard = await new Promise((onprogress) => {
      client.callTool({ name: "main", arguments: { input: "x" } }, { onprogress }).catch(() => {});
    });
    expect(heard).toMatchObject({ progress: 1, message: "working" });
    await client.close();
    expect(await main.stopped).toBe("CANCELLED");
  });

  test("a call that is made again after a timeout meets its first run", async () => {
    const main = held();
    const use = vi.fn(main.use);
    const client = await overHttp({ agents: { main: { use } } }, 30_000);
    const call = (options = {}) => client.callTool({ name: "main", arguments: { input: "pay" } }, options);
    const stop = new AbortController();
    const first = call({ signal: stop.signal }).catch(() => {});
    await main.entered;
    stop.abort();
    await Promise.all([first, client.listTools()]);
    main.release.open();
    expect((await call()).content).toEqual([{ type: "text", text: "pay" }]);
    expect(use).toHaveBeenCalledTimes(1);
    await call();
    expect(use).toHaveBeenCalledTimes(2);
  });

  test("a pause is a result, and no error for a model to retry", async () => {
    const client = await overHttp({ agents: { main: { use: echo, approval: true } } });
    const { isError, content } = await client.callTool({ name: "main", arguments: { input: "pay" } });
    expect([isError, content]).toMatchObject([undefined, [{ text: expect.stringContaining("waiting for approval") }]]);
  });

  test("a question is the reply, and the next call in its conversation answers it", async () => {
    const main = async (input: string, ctx: Context) => `${input} to ${await ctx.question({ text: "Which city?" })}`;
    const client = await overHttp({ agents: { main: { use: main } } });
    const say = (input: string) => client.callTool({ name: "main", arguments: { input, conversation: "c" } });
    const { isError, content, _meta } = await say("Fly");
    expect([isError, _meta?.["conclave/status"]]).toEqual([undefined, "paused"]);
    expect(content).toEqual([{ type: "text", text: "Which city?" }]);
    expect(await say("Oslo")).toMatchObject({
      content: [{ text: "Fly to Oslo" }],
      _meta: { "conclave/runId": _meta?.["conclave/runId"] },
    });
  });

  test("hears progress from a run that writes nothing", async () => {
    const [entered, release] = [gate(), gate()];
    const main = async () => {
      entered.open();
      await release;
      return "done";
    };
    const client = await overHttp({ agents: { main: { use: main } } });
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const heard = gate<object>();
    const call = client.callTool({ name: "main", arguments: { input: "x" } }, { onprogress: heard.open });
    await entered;
    vi.advanceTimersByTime(10_000);
    expect(await heard).toEqual({ progress: 1 });
    release.open();
    expect((await call).content).toEqual([{ type: "text", text: "done" }]);
  });

  test("gets an output's images and files as blocks", async () => {
    const data = "AAAA";
    const parts = [
      { type: "text", text: "Your bill" },
      filePart(data, "image/png"),
      filePart(data, "audio/wav"),
      filePart(data, "application/pdf", "May bill.pdf"),
      { type: "image", mediaType: "image/png", name: "logo", url: "https://a.test/logo.png" },
      filePart("not base64!", "image/png"),
    ];
    const client = await overHttp({ agents: { main: { use: () => ({ parts }) } } });
    const { content, structuredContent } = await client.callTool({ name: "main", arguments: { input: "x" } });
    expect(structuredContent).toBeUndefined();
    expect(content).toEqual([
      parts[0],
      { type: "image", data, mimeType: "image/png" },
      { type: "audio", data, mimeType: "audio/wav" },
      { type: "resource", resource: { uri: "attachment:///May%20bill.pdf", mimeType: "application/pdf", blob: data } },
      { type: "resource_link", uri: "https://a.test/logo.png", name: "logo", mimeType: "image/png" },
      { type: "text", text: expect.stringContaining("left out") },
    ]);
  });

  test("is told not to repeat a call whose output missed its schema", async () => {
    const use = definePlugin({ output: z.number().positive(), execute: () => -1 });
    const client = await overHttp({ agents: { main: { use } } });
    const { content } = await client.callTool({ name: "main", arguments: { input: "pay" } });
    expect(content).toMatchObject([{ text: expect.stringMatching(/^INVALID_OUTPUT.*Do not repeat/s) }]);
  });

  test("calls and cancels through conclave mcp, though a plugin prints", async () => {
    const cwd = project({
      "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }\n",
      "main.mjs": `let stopped;
        export default async (input, ctx) => {
          console.log('{"jsonrpc":"2.0"}');
          if (input !== "hang") return stopped ?? input.toUpperCase();
          stopped = new Promise((resolve) => ctx.onAbort(({ code }) => resolve(code)));
          await ctx.write("hanging");
          return stopped;
        };`,
    });
    const client = await connect(
      new StdioClientTransport({
        command: process.execPath,
        args: [CLI, "mcp", "--reconnect", "1ms"],
        cwd,
        stderr: "ignore",
      }),
    );
    const faults: Error[] = [];
    client.onerror = (error) => faults.push(error);
    const call = (input: string, options = {}) => client.callTool({ name: "main", arguments: { input } }, options);
    expect((await call("hi")).content).toEqual([{ type: "text", text: "HI" }]);
    const stop = new AbortController();
    await expect(call("hang", { signal: stop.signal, onprogress: () => stop.abort() })).rejects.toThrow();
    expect((await call("why")).content).toEqual([{ type: "text", text: "CANCELLED" }]);
    expect(faults).toEqual([]);
  });
});

test("conclave mcp ends when its input does", async () => {
  const cwd = project({ "conclave.yaml": "agents:\n  main: { use: calculator }\n" });
  expect(await cli(["mcp"], { cwd, input: "" })).toMatchObject({ code: 0, stdout: "" });
});
