import { once } from "node:events";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { cli, project, ROOT } from "../support.js";

/** The example as `conclave init` leaves it: outside the checkout, with no node_modules. */
function copy() {
  const cwd = project();
  cpSync(join(ROOT, "examples/support"), cwd, { recursive: true, filter: (path) => !path.endsWith(".conclave") });
  const run = async (args: string[], env = {}) => {
    const { code, stdout, stderr } = await cli(["run", ...args, "--json"], { cwd, env: { LLM_BASE_URL: "", ...env } });
    expect(code, stderr + stdout).toBe(0);
    return stdout.split(/\n(?=.)/).map((line) => JSON.parse(line));
  };
  return { cwd, run };
}

test("its tickets reach the right desks with no model, on a host with no sandbox too", async () => {
  const { cwd, run } = copy();
  const results = await run(["--batch", "tickets.csv", "--field", "text"], { CONCLAVE_SANDBOX: "none" });
  expect(results.map(({ details }) => `${details.agent} by ${details.by}`)).toEqual([
    "shipping by classifier",
    "shipping by rule",
    "billing by classifier",
    "help by classifier",
    "help by classifier",
    "billing by handoff",
    "help by classifier",
    "human by handoff",
    "billing by classifier",
    "human by fallback",
  ]);
  expect(results[0].output).toContain("LP48213977");
  expect(results[2].output).toContain("In all you have paid $24.00");
  const queue = (await cli(["handoffs", "--json"], { cwd, env: { LLM_BASE_URL: "" } })).stdout;
  expect(queue).toContain("reported lost");
  expect(queue).toContain("chess tournament");
});

test("a desk that asks for an order number gets it in the next command", async () => {
  const { run } = copy();
  await run(["Could I get a receipt?", "--conversation", "c"]);
  const [result] = await run(["It's order A-1041", "--conversation", "c"]);
  expect(result).toMatchObject({ output: expect.stringContaining("$49.00"), details: { by: "conversation" } });
});

test("a greeting is answered, and what follows it is routed as ever", async () => {
  const { run } = copy();
  const agents = [];
  for (const text of ["Hi!", "Where is my order?", "thanks", "Would you sponsor a chess club?"]) {
    agents.push((await run([text, "--conversation", "c"]))[0].details.agent);
  }
  expect(agents).toEqual(["greeter", "shipping", "greeter", "human"]);
});

test("a configured model routes an unclear ticket and words the answer from an article", async () => {
  const seen: { key?: string; prompt: string }[] = [];
  const server = createServer(async (request, response) => {
    const { messages } = (await json(request)) as any;
    seen.push({ key: request.headers.authorization, prompt: messages[0].content });
    const message = { role: "assistant", content: seen.length === 1 ? "help_product" : "It takes an E26 bulb." };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [{ index: 0, message, finish_reason: "stop" }] }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const LLM_BASE_URL = `http://127.0.0.1:${(server.address() as any).port}/v1`;
  const [result] = await copy().run(["Edison socket?"], { LLM_BASE_URL, LLM_MODEL: "m", LLM_API_KEY: "test-key-1" });
  expect(result).toMatchObject({ output: "It takes an E26 bulb.", details: { agent: "help", by: "model" } });
  expect(seen[1]).toEqual({ key: "Bearer test-key-1", prompt: expect.stringContaining("up to 12 W") });
});

test("a message that differs from an example only in its number is routed like it", async () => {
  const [{ details }] = await copy().run(["where is A-1042"]);
  expect(details).toMatchObject({ agent: "shipping", by: "classifier" });
});
