import { once } from "node:events";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { cli, project, ROOT } from "../support.js";

async function inExample(args: string[], env: Record<string, string> = {}) {
  const cwd = project();
  cpSync(join(ROOT, "examples/debate"), cwd, { recursive: true, filter: (path) => !path.endsWith(".conclave") });
  const { code, stdout, stderr } = await cli([...args, "--json"], { cwd, env: { LLM_BASE_URL: "", ...env } });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("with no key, the members are each fallible, and the panel does better than any of them", async () => {
  const { total, correct, debate } = await inExample("eval questions.csv --expect answer".split(" "));
  expect(debate.members).toHaveLength(3);
  for (const member of debate.members) {
    expect(member.correct).toBeGreaterThan(total / 2);
    expect(member.correct).toBeLessThan(correct);
  }
});

test("a model that is configured joins the panel, and is shown the others' working", async () => {
  const prompts: string[] = [];
  const server = createServer(async (request, response) => {
    const { messages }: any = await json(request);
    prompts.push(messages.at(-1).content);
    const choice = { message: { role: "assistant", content: "15 + 48. The answer is 63." }, finish_reason: "stop" };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [choice], usage: { prompt_tokens: 5, completion_tokens: 2 } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());

  const env = { LLM_BASE_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, LLM_MODEL: "scripted" };
  const question = "After giving away 15 stamps, a collector has 48 stamps left. How many did she have at first?";
  const { output, details, usage } = await inExample(["run", question], env);
  expect(String(output)).toBe("63");
  expect(details.tally[0].members).toContain("scholar");
  expect(usage).toEqual({ inputTokens: 10, outputTokens: 4 });
  expect(prompts).toEqual([question, expect.stringContaining("48 - 15")]);
});
