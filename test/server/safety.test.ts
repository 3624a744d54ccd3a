import { describe, expect, test, vi } from "vitest";
import { createApi } from "#server/api.js";
import { entranceAt } from "#server/identity/authenticator.js";
import { cli, project, spawnCli, start, until, writeFiles } from "../support.js";
import { client, echo, held, parseEvents, raw, served } from "./support.js";

const simple = { agents: { main: { use: echo } } };
const JSON_TYPE = { "content-type": "application/json" };

describe("exposure", () => {
  const team = (hidden = echo) => ({
    plugins: { tool: { use: hidden, expose: true, config: { apiKey: "sk-very-secret" } } },
    agents: {
      main: { mode: "pipeline", stages: ["inner"] },
      open: { use: echo, expose: true },
      off: { use: hidden, expose: true, enabled: false },
      inner: { use: hidden, approval: true },
    },
  });

  test("only the entry and exposed agents can be called, and a refusal does not hint at the others", async () => {
    const hidden = vi.fn(echo);
    const { app, call } = await served(team(hidden));
    expect((await call("/v1/agents")).body.agents.map(({ name }: any) => name)).toEqual(["main", "open"]);
    for (const agent of ["inner", "iner", "tool", "off", "store", "open.x", "constructor"]) {
      const message = new RegExp(`^there is no exposed agent "${agent}"(?!.*inner)`);
      const refusal = { status: 404, body: { error: { message: expect.stringMatching(message) } } };
      for (const mode of ["wait", "stream", "queue"]) {
        expect(await call("/v1/runs", { input: 1, agent, mode })).toMatchObject(refusal);
      }
      const messages = [{ role: "user", content: "hi" }];
      expect(await call("/v1/chat/completions", { model: agent, messages, stream: true })).toMatchObject(refusal);
    }
    expect(hidden).not.toHaveBeenCalled();
    expect(app.logs).toContainEqual(expect.objectContaining({ msg: expect.stringMatching(/"tool" is not exposed/) }));
  });

  test("the run of an agent that is not exposed cannot be read, decided or stopped", async () => {
    const { app, call } = await served(team());
    await app.run("private", { agent: "inner", runId: "hidden" });
    await call("/v1/runs", { input: 1, runId: "mine" });
    for (const path of ["", "/trace"]) expect((await call(`/v1/runs/hidden${path}`)).status).toBe(404);
    for (const path of ["cancel", "resume", "approve"]) {
      expect((await call(`/v1/runs/hidden/${path}`, {})).status).toBe(404);
    }
    const [approval] = await app.runs.approvals("hidden");
    expect((await call("/v1/runs/mine/approve", { approval: approval!.id })).status).toBe(404);
    expect((await call("/v1/runs", { input: "private", runId: "hidden" })).status).toBe(409);
    expect((await call("/v1/runs?agent=inner")).body.runs).toEqual([]);
    expect((await call("/v1/approvals")).body.approvals).toMatchObject([{ runId: "mine" }]);
    expect((await app.runs.get("hidden")).status).toBe("paused");
  });

  test("why a plugin failed is shown without its secrets", async () => {
    const setup = ({ config }: any) => Promise.reject(new Error(`${config.apiKey} was refused`));
    const { call } = await served({
      agents: { main: { use: { setup, execute: echo }, config: { apiKey: "sk-very-secret" } } },
    });
    const answers = JSON.stringify([(await call("/v1/runs", { input: 1 })).body, (await call("/v1/plugins")).body]);
    expect(answers.match(/\S+(?= was refused)/g)).toEqual(["[redacted]", "[redacted]", "[redacted]"]);
  });

  test("the list of plugins holds no config, and follows changes", async () => {
    const { app, call } = await served(team());
    expect(JSON.stringify((await call("/v1/plugins")).body)).not.toContain("sk-very-secret");
    await app.configure("open", { expose: false });
    expect((await call("/v1/runs", { input: 1, agent: "open" })).status).toBe(404);
  });
});

describe("web pages", () => {
  test("another host name or origin is refused on every kind of route", async () => {
    const { url } = await served(simple);
    const foreign: Record<string, string>[] = [
      { host: "other.example" },
      { host: "127.0.0.1.other.example" },
      { origin: "https://other.example" },
      { origin: "http://127.0.0.1:1" },
      { origin: "null" },
      { "sec-fetch-site": "cross-site" },
    ];
    for (const headers of foreign) {
      for (const path of ["/", "/healthz", "/metrics", "/v1/runs", "/mcp"]) {
        expect((await raw(url + path, headers)).status, `${path} ${JSON.stringify(headers)}`).toBe(403);
      }
      expect((await raw(`${url}/v1/runs`, { ...headers, ...JSON_TYPE }, "POST", '{"input":1}')).status).toBe(403);
    }
    for (const headers of [{ origin: url }, { host: "localhost:9" }, { host: "[::1]:9" }] as Record<string, string>[]) {
      expect((await raw(`${url}/v1/runs`, headers)).status).toBe(200);
    }
    expect((await raw(`${url}/v1/runs`, { "content-type": "text/plain" }, "POST", '{"input":1}')).status).toBe(415);
  });

  test("a link from another page opens the console, and nothing else", async () => {
    const { url } = await served(simple);
    const link = { "sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate" };
    expect([(await raw(url, link)).status, (await raw(`${url}/v1/runs`, link)).status]).toEqual([200, 403]);
  });

  test("hosts and origins that the operator names are let in, streams included", async () => {
    const origin = "https://shop.example";
    const { url } = await served(simple, { allowOrigins: [`${origin}/`], allowHosts: ["AI.example"], token: "t" });
    const preflight = await raw(
      `${url}/v1/runs`,
      { origin, "access-control-request-headers": "authorization" },
      "OPTIONS",
    );
    expect(preflight).toMatchObject({ status: 204, headers: { "access-control-allow-headers": "authorization" } });
    const headers = { ...JSON_TYPE, origin, host: "ai.example", authorization: "Bearer t" };
    const stream = await raw(`${url}/v1/runs`, headers, "POST", '{"input":1,"mode":"stream"}');
    expect(stream).toMatchObject({ status: 200, headers: { "access-control-allow-origin": origin } });
    await expect(served(simple, { allowOrigins: ["*"] })).rejects.toThrow('"*" is not an origin');
  });
});

test("a token guards all but the probes and the console's files", async () => {
  const { send } = await served(simple, { token: "s3cret" });
  for (const path of ["/v1/runs", "/v1/models", "/v1/plugins", "/metrics", "/openapi.json", "/mcp", "/%761/runs"]) {
    expect((await send(path)).status, path).toBe(401);
    expect((await send(path, undefined, { authorization: "Bearer s3cre" })).status, path).toBe(401);
  }
  expect((await send("/v1/runs", undefined, { authorization: "Bearer s3cret" })).status).toBe(200);
  for (const path of ["/healthz", "/readyz", "/", "/console/main.js"]) expect((await send(path)).status).toBe(200);
});

test("beyond loopback, any host name will do, but the token and the origin are still checked", async () => {
  // Injected, so that the test listens on no outside address.
  const app = await start(simple);
  const { http } = createApi(app, {}, entranceAt("0.0.0.0", app, "t"));
  const status = async (headers: object) =>
    (await http.inject({ url: "/v1/me", headers: { host: "ai.example", ...headers } })).statusCode;
  const token = { authorization: "Bearer t" };
  expect([await status(token), await status({})]).toEqual([200, 401]);
  expect(await status({ ...token, origin: "https://ai.example" })).toBe(200);
  expect(await status({ ...token, origin: "https://other.example" })).toBe(403);
});

describe("limits", () => {
  test("a large body gets 413", async () => {
    const { call } = await served(simple, { maxBody: 1000 });
    for (const path of ["/v1/runs", "/v1/chat/completions", "/mcp"]) {
      const answer = await call(path, { input: "x".repeat(1000) });
      expect(answer).toMatchObject({ status: 413, body: { error: { code: "TOO_LARGE" } } });
    }
  });

  test("a run too many gets 503 with Retry-After, until there is room", async () => {
    const main = held();
    const { call } = await served({ agents: { main: { use: main.use } } }, { maxRuns: 2 });
    const waiting = call("/v1/runs", { input: 1 });
    await main.entered;
    await call("/v1/runs", { input: 2, mode: "queue" });
    for (const mode of ["wait", "stream", "queue"]) {
      const { status, headers, body } = await call("/v1/runs", { input: 3, mode });
      expect([status, headers.get("retry-after"), body.error.code]).toEqual([503, "1", "OVERLOADED"]);
    }
    main.release.open();
    await waiting;
    expect((await call("/v1/runs", { input: 4 })).status).toBe(200);
  });

  test("a run that outlasts the drain is cancelled, and its client is told", async () => {
    const main = held();
    const { server, call } = await served({ agents: { main: { use: main.use } } });
    const waiting = call("/v1/runs", { input: 1 });
    await main.entered;
    await server.close();
    expect((await waiting).body.error.code).toBe("CANCELLED");
  });
});

describe("conclave serve", () => {
  const files = {
    "conclave.yaml": "agents:\n  main: { use: ./main.mjs, isolation: inline }\n",
    "main.mjs": `import { existsSync } from "node:fs";
      import { setTimeout } from "node:timers/promises";
      export default async (input, ctx) => {
        await ctx.write("begun");
        while (input === "wait" && !existsSync(ctx.dir + "/go")) await setTimeout(10);
        return "first";
      };`,
  };
  const launch = async (cwd: string, ...args: string[]) => {
    const running = spawnCli(["serve", "--port", "0", ...args], { cwd });
    const [url] = await running.printed(/http:\/\/127\.0\.0\.1:\d+/);
    return { ...running, ...client(url) };
  };

  test("SIGTERM refuses new runs, finishes those under way, and exits with 0", async () => {
    const cwd = project(files);
    const { child, exited, call, send } = await launch(cwd);
    const stream = await send("/v1/runs", { input: "wait", mode: "stream" });
    await call("/v1/runs", { input: "wait", mode: "queue", runId: "queued" });
    child.kill("SIGTERM");
    await until(async () => (await call("/readyz")).status === 503);
    expect([(await call("/healthz")).status, (await call("/v1/runs", { input: 1 })).status]).toEqual([200, 503]);
    writeFiles(cwd, { go: "" });
    expect(parseEvents(await stream.text()).at(-1)).toMatchObject(["result", { output: "first" }]);
    expect((await exited).code).toBe(0);
    expect((await cli(["runs"], { cwd })).stdout).toMatch(/queued +done/);
  });

  test("--watch serves changed code", async () => {
    const cwd = project(files);
    const { call, printed } = await launch(cwd, "--watch");
    expect((await call("/v1/runs", { input: 1 })).body.output).toBe("first");
    writeFiles(cwd, { "main.mjs": 'export default () => "second";' });
    await printed(/reloaded/);
    expect((await call("/v1/runs", { input: 1 })).body.output).toBe("second");
  });

  test("--watch takes a file that is made after the edit that needs it", async () => {
    const cwd = project(files);
    const { call, printed } = await launch(cwd, "--watch");
    writeFiles(cwd, { "main.mjs": 'export { default } from "./lib/later";' });
    await printed(/reload was refused/);
    writeFiles(cwd, { "lib/later.ts": 'export default () => "later";' });
    await printed(/reloaded/);
    expect((await call("/v1/runs", { input: 1 })).body.output).toBe("later");
  });

  test("--watch finds a new plugin in a discovered folder", async () => {
    const cwd = project({
      ...files,
      "conclave.yaml": `discover: { folders: [./found] }\n${files["conclave.yaml"]}`,
      "found/.keep": "",
    });
    const { printed } = await launch(cwd, "--watch");
    writeFiles(cwd, {
      "found/a/a.mjs": "export default () => 1",
      "found/a/manifest.json": '{"name":"newcomer","entry":"a.mjs"}',
    });
    expect(await printed(/reloaded.*newcomer|newcomer.*reloaded/)).toBeTruthy();
  });

  test("it will not listen beyond loopback without a token, and says when its port is taken", async () => {
    const cwd = project(files);
    const open = await cli(["serve", "--host", "0.0.0.0", "--port", "0"], { cwd, env: { CONCLAVE_TOKEN: "" } });
    expect(open).toMatchObject({ code: 2, stderr: expect.stringContaining("CONCLAVE_TOKEN") });
    const { port } = new URL((await served(simple)).url);
    const taken = await cli(["serve", "--port", port], { cwd });
    expect(taken).toMatchObject({ code: 1, stderr: expect.stringContaining(`port ${port} is in use`) });
  });
});
