import { type ScriptStep, scriptedModel } from "conclave-agents/testing";
import { onTestFinished } from "vitest";
import { start } from "../support.js";

/** An app whose entry agent is `main`. It closes when the test ends. */
export function startApp(plugins: object, main: object, agents = {}) {
  return start({ plugins, agents: { main, ...agents } });
}

/** The agent `main` on a scripted model `llm`. The test fails unless the script is used up exactly. */
export async function startScripted(script: ScriptStep[], main = {}, plugins = {}, agents = {}) {
  const model = scriptedModel(script);
  const app = await startApp({ llm: { use: model }, ...plugins }, { model: "llm", ...main }, agents);
  onTestFinished(model.assertDone);
  /** The content of each message in a request. */
  const said = (index: number) => model.requests[index]!.messages.map((message) => message.content);
  return { app, requests: model.requests as any[], said };
}

export const echo = { use: (input: unknown) => input };
export const double = { use: ({ n }: { n: number }) => n * 2 };

export const calling = (...calls: [name: string, input?: unknown][]) => ({
  toolCalls: calls.map(([name, input]) => ({ name, input })),
});

export async function drain(stream: AsyncIterable<any> & { result: Promise<any> }) {
  const chunks: any[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  const text = chunks.map((chunk) => (chunk.type === "text" ? chunk.text : "")).join("");
  return { chunks, text, result: await stream.result };
}
