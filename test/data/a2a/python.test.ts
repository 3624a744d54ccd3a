import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import type { Context } from "conclave-agents";
import { expect, onTestFinished, test, vi } from "vitest";
import { servedWithAuth } from "../../server/identities.js";
import { start } from "../../support.js";

const python = process.env.A2A_PYTHON ?? "";
const script = (name: string) => join(import.meta.dirname, name);

test.runIf(python)(
  "the Python SDK's client asks, answers, streams, lists and cancels",
  { timeout: 120_000 },
  async () => {
    const use = async (_: unknown, ctx: Context) => {
      const guests = await ctx.question({ text: "For how many?", schema: { type: "integer" } });
      await ctx.write("booked for ");
      return `booked for ${guests}`;
    };
    const { url, ada } = await servedWithAuth({ agents: { main: { use } } });
    const { stdout } = await promisify(execFile)(python, [script("client.py"), url, ada.token]);
    expect(JSON.parse(stdout)).toEqual({
      states: ["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_COMPLETED", "TASK_STATE_CANCELED"],
      question: "For how many?",
      pieces: ["booked for ", "4"],
      answer: "booked for 4",
      tasks: 2,
    });
  },
);

test.runIf(python).for([
  ["JSONRPC", true],
  ["HTTP+JSON", true],
  ["JSONRPC", false],
] as const)(
  "a Python SDK agent over %s (streaming: %s) asks, answers and is cancelled",
  { timeout: 120_000 },
  async ([binding, streams]) => {
    const agent = spawn(python, [script("agent.py"), binding, String(streams)], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    onTestFinished(() => void agent.kill("SIGKILL"));
    const [url] = await once(createInterface(agent.stdout), "line");
    const partner = { use: "a2a", config: { url } };
    const app = await start({ agents: { main: { mode: "router", routes: { partner: { match: ["."] } } }, partner } });
    const expectHeard = (output: string) =>
      vi.waitFor(async () => expect(await app.run("what have you heard")).toMatchObject({ output }), {
        timeout: 20_000,
        interval: 200,
      });

    const chat = { conversation: "c" };
    expect((await app.run("a table", chat)).details.questions).toMatchObject([{ text: "For how many?" }]);
    expect(await app.run("four", chat)).toMatchObject({ output: "booked for four" });
    expect(await app.run("two", chat)).toMatchObject({ output: "booked for two" });
    const stop = new AbortController();
    const slow = app.run("take your time", { signal: stop.signal });
    await expectHeard("a table, four, two, take your time");
    stop.abort();
    await slow;
    await expectHeard("a table, four, two, take your time, cancel");
  },
);
