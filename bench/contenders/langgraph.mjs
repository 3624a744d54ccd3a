import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { DESKS, deskOf, increment, MEMBERS, majority, opinion, reply, wait } from "../work.mjs";

const answers = Annotation({ reducer: (all, more) => all.concat(more), default: () => [] });
const graph = () => new StateGraph(Annotation.Root({ value: Annotation(), answers }));

function runner(built, checkpointer) {
  const compiled = built.compile({ checkpointer });
  // The mode that, like ours, stores each step before the next begins.
  const durable = () => checkpointer && { configurable: { thread_id: randomUUID() }, durability: "sync" };
  return async (value) => (await compiled.invoke({ value }, { recursionLimit: 200, ...durable() })).value;
}

function chain(length, work = increment) {
  const steps = Array.from({ length }, (_, i) => [`step${i}`, async ({ value }) => ({ value: await work(value) })]);
  return graph().addSequence(steps).addEdge(START, "step0");
}

export const pipeline10 = () => runner(chain(10));
export const pipeline100 = () => runner(chain(100));
export const waiting = () => runner(chain(1, wait));

export async function durable({ dir }) {
  const { SqliteSaver } = await import("@langchain/langgraph-checkpoint-sqlite");
  const saver = SqliteSaver.fromConnString(join(dir, "langgraph.db"));
  // In its favour: no wait for the disk at each commit, as in our store.
  saver.db.pragma("synchronous = NORMAL");
  return runner(chain(10), saver);
}

export function router() {
  const built = graph();
  for (const desk of DESKS) built.addNode(desk, async ({ value }) => ({ value: reply(desk, value) }));
  return runner(built.addConditionalEdges(START, ({ value }) => deskOf(value), DESKS));
}

export function debate() {
  const built = graph().addNode("vote", async (state) => ({ value: majority(state.answers.slice(-MEMBERS.length)) }));
  const round = (number, after) =>
    MEMBERS.map((member) => {
      const name = `round${number}-${member}`;
      built.addNode(name, async () => ({ answers: [opinion(member, number)] })).addEdge(after, name);
      return name;
    });
  return runner(built.addEdge(round(2, round(1, START)), "vote").addEdge("vote", END));
}
