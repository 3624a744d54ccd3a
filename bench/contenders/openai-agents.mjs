import { Agent, Runner, setTracingDisabled, tool, Usage } from "@openai/agents";
import { z } from "zod";
import {
  add,
  conclusion,
  DESKS,
  deskOf,
  increment,
  MEMBERS,
  majority,
  opinion,
  reply,
  TOOL,
  toolArguments,
} from "../work.mjs";

setTracingDisabled(true);
const runner = new Runner({ tracingDisabled: true });
const ask = async (agent, input) => (await runner.run(agent, input)).finalOutput;

// Its unit of work is an agent, so each step is one whose model answers at once.
const say = (text) => ({
  type: "message",
  role: "assistant",
  status: "completed",
  content: [{ type: "output_text", text }],
});
const call = (name, input) => ({ type: "function_call", callId: "1", name, arguments: input });
function agent(name, answer, more) {
  const getResponse = async ({ input }) => ({ usage: new Usage(), output: [answer(input[0].content, input.at(-1))] });
  return new Agent({ name, model: { getResponse }, ...more });
}

export function router() {
  const handoffs = DESKS.map((desk) => agent(desk, (text) => say(reply(desk, text))));
  const triage = agent("triage", (text) => call(`transfer_to_${deskOf(text)}`, "{}"), { handoffs });
  return (text) => ask(triage, text);
}

function chain(length) {
  const steps = Array.from({ length }, (_, i) =>
    agent(`step${i}`, (text) => say(String(increment({ n: Number(text) }).n))),
  );
  return async ({ n }) => {
    let text = String(n);
    for (const step of steps) text = await ask(step, text);
    return { n: Number(text) };
  };
}

export const pipeline10 = () => chain(10);
export const pipeline100 = () => chain(100);

export function debate() {
  const members = MEMBERS.map((member) =>
    agent(`member${member}`, (text) => say(opinion(member, text.includes("\n") ? 2 : 1))),
  );
  const round = (text) => Promise.all(members.map((member) => ask(member, text)));
  return async (question) => majority(await round(`${question}\n${await round(question)}`));
}

export function toolLoop() {
  const tools = [
    tool({ ...TOOL, parameters: z.object({ a: z.number(), b: z.number() }), execute: async (sum) => add(sum) }),
  ];
  const answer = (text, last) =>
    last.type === "function_call_result" ? say(conclusion(last.output.text)) : call(TOOL.name, toolArguments(text));
  const main = agent("main", answer, { tools });
  return (text) => ask(main, text);
}
