import { join } from "node:path";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { z } from "zod";
import { local, startServer } from "../children.mjs";
import { DESKS, deskOf, increment, MEMBERS, majority, opinion, reply, wait } from "../work.mjs";

// In its favour: no schema checks, and no snapshots but in the durable and served rows.
const schemas = { inputSchema: z.any(), outputSchema: z.any() };
const step = (id, execute) =>
  createStep({ id, ...schemas, execute: async (context) => execute(context.inputData, context) });
const workflow = (shouldPersistSnapshot = () => false) =>
  createWorkflow({
    id: "bench",
    ...schemas,
    options: { validateInputs: false, shouldPersistSnapshot },
  });

function runner(flow, pick = (result) => result) {
  return async (inputData) => pick((await (await flow.createRun()).start({ inputData })).result);
}

function chain(length, flow, work = increment) {
  return Array.from({ length }, (_, i) => step(`step${i}`, work))
    .reduce((all, next) => all.then(next), flow)
    .commit();
}

export const pipeline10 = () => runner(chain(10, workflow()));
export const pipeline100 = () => runner(chain(100, workflow()));
export const waiting = () => runner(chain(1, workflow(), wait));

export async function durable({ dir }) {
  const [{ Mastra }, { LibSQLStore }] = await Promise.all([import("@mastra/core"), import("@mastra/libsql")]);
  const storage = new LibSQLStore({ id: "bench", url: `file:${join(dir, "mastra.db")}` });
  return runner(
    new Mastra({
      storage,
      logger: false,
      workflows: {
        bench: chain(
          10,
          workflow(() => true),
        ),
      },
    }).getWorkflow("bench"),
  );
}

export function routing(choose, shouldPersistSnapshot) {
  const branches = DESKS.map((desk) => [
    async ({ inputData }) => choose(inputData) === desk,
    step(desk, (text) => reply(desk, text)),
  ]);
  return workflow(shouldPersistSnapshot).branch(branches).commit();
}

const branchOutput = (result) => Object.values(result).find(Boolean);

export const router = () => runner(routing(deskOf), branchOutput);

export const served = ({ dir }) =>
  startServer(
    [local("children/mastra-server.mjs"), join(dir, "mastra.db")],
    "/api/workflows/bench/start-async",
    async (post, { input }) => branchOutput((await post({ inputData: input })).result),
  );

export function debate() {
  const round = (number) => MEMBERS.map((member) => step(`round${number}-${member}`, () => opinion(member, number)));
  const vote = step("vote", (answers) => majority(Object.values(answers)));
  return runner(workflow().parallel(round(1)).parallel(round(2)).then(vote).commit());
}
