import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { CLI, project, until } from "../support.js";

const MB = 2 ** 20;
const objects = (bytes: number) => `{"input":[${"{},".repeat(bytes / 3)}{}]}`;

/** A real server with a heap of 1 GB, so 64 MB for bodies. A run waits until one with the input "go" arrives. */
async function server() {
  const cwd = project({
    "conclave.yaml": "store: memory\nagents:\n  main: { use: ./main.mjs, isolation: inline, concurrency: parallel }\n",
    "main.mjs": `let go; const all = new Promise((resolve) => { go = resolve; });
      export default async (input) => { if (input === "go") go(); await all; return input.length; };`,
  });
  const child = spawn(process.execPath, ["--max-old-space-size=1024", CLI, "serve", "--port", "0"], { cwd });
  onTestFinished(() => void child.kill("SIGKILL"));
  const url = /http:\S+/.exec(String(await once(child.stdout, "data")))![0];
  return async (body: string) => {
    const response = await fetch(`${url}/v1/runs`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    });
    return {
      ...((await response.json()) as any),
      status: response.status,
      retryAfter: response.headers.get("retry-after"),
    };
  };
}

test("bodies that would fill the heap when parsed are refused, and as much text is not", async () => {
  const post = await server();
  const body = objects(15 * MB);
  for (const { status } of await Promise.all(Array.from({ length: 8 }, () => post(body)))) {
    expect([413, 503]).toContain(status);
  }
  expect(await post(body)).toMatchObject({
    status: 413,
    error: { message: expect.stringContaining("too many values") },
  });
  await post('{"input":"go"}');
  expect((await post(JSON.stringify({ input: '"{},'.repeat(3 * MB) }))).output).toBe(12 * MB);
});

test("a body counts for as long as its run has it, and small requests still get in", async () => {
  const post = await server();
  const queued = `{"mode":"queue",${objects(1.5 * MB).slice(1)}`;
  expect((await post(queued)).status).toBe(202);
  expect(await post(queued)).toMatchObject({ status: 503, retryAfter: "1", error: { code: "OVERLOADED" } });
  expect((await post('{"input":"go"}')).status).toBe(200);
  await until(async () => (await post(queued)).status === 202);
});

test("a body with millions of faults is refused with the first of them", async () => {
  const post = await server();
  expect(await post(`{"history":[${"0,".repeat(3e6)}0],"input":1}`)).toMatchObject({
    status: 400,
    error: { message: expect.stringMatching(/^history\.0: /) },
  });
});
