import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { createConclave } from "../../dist/index.js";
import { local, startProgram, startServer } from "../children.mjs";
import {
  add,
  DESKS,
  EMBEDDING_MODEL,
  EXAMPLES,
  increment,
  languageModel,
  MEMBERS,
  opinion,
  reply,
  summarise,
  TOOL,
  wait,
} from "../work.mjs";

async function start(config, dir) {
  const app = await createConclave(config, { dir });
  const run = async (input) => {
    const result = await app.run(input);
    return result.ok ? result.output : result;
  };
  return Object.assign(run, { close: () => app.close() });
}

const named = (names, make) => Object.fromEntries(names.map((name, i) => [name, make(name, i)]));

function pipeline(length, { dir }, more = {}, step = async (value) => increment(value)) {
  const stages = Array.from({ length }, (_, i) => `step${i}`);
  return start({ ...more, plugins: named(stages, () => step), agents: { main: { mode: "pipeline", stages } } }, dir);
}

export const pipeline10 = (settings) => pipeline(10, settings);
export const pipeline100 = (settings) => pipeline(100, settings);
export const durable = (settings) => pipeline(10, settings, { store: "sqlite" });
export const postgres = (settings) =>
  pipeline(10, settings, { store: { use: "postgres", config: { url: settings.postgresUrl } } });
export const waiting = (settings) => pipeline(1, settings, {}, wait);

export function router({ dir }) {
  const routes = named(DESKS, (desk) => ({ match: [`^/${desk}`] }));
  return start(
    {
      plugins: named(DESKS, (desk) => async (text) => reply(desk, text)),
      agents: { main: { mode: "router", routes } },
    },
    dir,
  );
}

/** `conclave serve` with its defaults, so each desk is a sandboxed process and each run is recorded in SQLite. */
export function served({ dir }, settings) {
  const file = join(dir, "conclave.yaml");
  const main = { mode: "router", routes: named(DESKS, (desk) => ({ examples: EXAMPLES[desk] })) };
  const desks = named(DESKS, () => ({ use: local("children/desk.mjs") }));
  writeFileSync(file, JSON.stringify({ ...settings, agents: { main, ...desks } }));
  const args = [local("../dist/cli/main.js"), "serve", "--port", "0", "-c", file];
  return startServer(args, "/v1/runs", async (post, ticket) => (await post(ticket)).output);
}

export const conversations = served;
export const unrecorded = (settings) => served(settings, { record: false });

export function debate({ dir }) {
  const members = MEMBERS.map((member) => `member${member}`);
  const plugins = named(members, (_, member) => async (input) => opinion(member, input.round ?? 1));
  return start({ plugins, agents: { main: { mode: "debate", members, rounds: 2 } } }, dir);
}

function agent(model, dir) {
  const tool = {
    description: TOOL.description,
    input: z.object({ a: z.number(), b: z.number() }),
    execute: async (sum) => add(sum),
  };
  return start(
    { plugins: { model, [TOOL.name]: tool }, agents: { main: { model: "model", tools: [TOOL.name] } } },
    dir,
  );
}

export const toolLoop = ({ dir }) => agent({ use: languageModel }, dir);
export const toolLoopHttp = ({ dir, modelUrl }) =>
  agent({ use: "openai-compatible", config: { baseUrl: modelUrl, model: "scripted" } }, dir);

export const sandbox = ({ dir }) => start({ agents: { main: { use: local("children/echo.mjs") } } }, dir);

/** The plugin looks for ONNX Runtime in `dir`, so it gets the one that transformers.js installed. */
export async function embeddings() {
  const main = { use: "local-embeddings", config: { model: EMBEDDING_MODEL } };
  const run = await start({ agents: { main } }, local("."));
  return Object.assign(async (embed) => summarise((await run({ embed })).vectors), { close: run.close });
}

/** The first call to a plugin that has no process, in an app that is running. */
export async function coldStart({ dir }) {
  const app = await createConclave({ agents: { main: { use: local("children/birth.mjs") } } }, { dir });
  const run = async (input) => {
    const askedAt = performance.timeOrigin + performance.now();
    const { value, bornAt } = await app.request("main", input);
    if (bornAt < askedAt) throw new Error("the plugin's process was running before the call");
    return value;
  };
  const reset = () => app.disable("main").then(() => app.enable("main"));
  return Object.assign(run, { reset, close: () => app.close() });
}

/** The worker runs the plugin in its own process, as Moleculer's does. */
export async function nats({ dir, natsUrl }) {
  const file = join(dir, "conclave.yaml");
  const main = { use: local("children/echo.mjs"), isolation: "inline", group: "bench" };
  writeFileSync(file, JSON.stringify({ nats: natsUrl, record: false, agents: { main } }));
  const worker = await startProgram(
    process.execPath,
    [local("../dist/cli/main.js"), "worker", "--group", "bench", "-c", file],
    /ready/,
  );
  const run = await start(file);
  const { close } = run;
  return Object.assign(run, { close: () => close().then(worker.stop) });
}
