// The compiler checks this file; it is never run.
import { type Chunk, type Conclave, createConclave, defineConfig, definePlugin, type Json } from "conclave-agents";
import { serve } from "conclave-agents/server";
import { runPlugin, scriptedModel } from "conclave-agents/testing";
import * as v from "valibot";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const refund = definePlugin({
  input: z.object({ order: z.string(), reason: z.string().default("none") }),
  output: z.object({ paid: z.number() }),
  execute: ({ reason }) => ({ paid: reason.length }),
});
const double = definePlugin({ input: v.number(), execute: async (n) => n * 2 });
const model = scriptedModel([]);

const app = await createConclave(
  defineConfig({
    mcpServers: { files: { url: "http://127.0.0.1:1" } },
    plugins: {
      model,
      refund: { use: refund, approval: true },
      double,
      shout: (text: string) => text.toUpperCase(),
      quiet: () => {},
      untyped: (input, ctx) => ctx.request("shout", input),
      file: "./file.ts",
    },
    agents: {
      billing: { model: "model", instructions: "", tools: ["files.read", { name: "refund", approval: true }] },
      sorter: { model: "model", output: z.object({ urgent: z.boolean() }) },
      report: { mode: "pipeline", stages: ["shout", { agent: "double", id: "twice" }] },
      panel: { mode: "debate", members: ["billing", "sorter"], rounds: 1 },
      own: { mode: "./vote.ts", anything: 1 },
      main: { mode: "router", routes: { billing: { match: "refund" }, report: null }, fallback: "shout" },
    },
  }),
);

expectTypeOf(await app.request("refund", { order: "A1" })).toEqualTypeOf<{ paid: number }>();
expectTypeOf(await app.request("double", 2)).toEqualTypeOf<number>();
expectTypeOf(await app.request("shout", "hi")).toEqualTypeOf<string>();
expectTypeOf(await app.request("quiet")).toEqualTypeOf<null>();
expectTypeOf(await app.request("billing", "hi")).toEqualTypeOf<string>();
expectTypeOf(await app.request("sorter", "hi")).toEqualTypeOf<{ urgent: boolean }>();
expectTypeOf(await app.request("file", 1)).toEqualTypeOf<Json>();
const result = await app.run(2, { agent: "double" });
if (result.ok) expectTypeOf(result.output).toEqualTypeOf<number>();
await app.run("hello", { conversation: "c" });
await serve(app);
expectTypeOf(app).toExtend<Conclave>();

const single = await createConclave(defineConfig({ entry: "double", agents: { double } }));
const doubled = await single.run(1);
if (doubled.ok) expectTypeOf(doubled.output).toEqualTypeOf<number>();
// @ts-expect-error: the entry takes a number
await single.run("1");
// @ts-expect-error: no such agent
await app.request("refunds", { order: "A1" });
// @ts-expect-error: no such agent
await app.run("hi", { agent: "biling" });
// @ts-expect-error: an order is text
await app.request("refund", { order: 1 });

// @ts-expect-error: the input is left out
await app.request("refund");

const streamed = await app.stream(2, { agent: "double" }).result;
if (streamed.ok) expectTypeOf(streamed.output).toEqualTypeOf<number>();
const submitted = await (await single.submit(1)).result();
if (submitted.ok) expectTypeOf(submitted.output).toEqualTypeOf<number>();
app.notify("double", 1);
app.notify("quiet");
// @ts-expect-error: the entry takes a number
single.stream("1");
// @ts-expect-error: no such agent
app.stream("hi", { agent: "biling" });
// @ts-expect-error: no such agent
await app.submit("hi", { agent: "biling" });
// @ts-expect-error: no such agent
app.notify("biling", "hi");
// @ts-expect-error: it takes a number
app.notify("double", "1");
const untyped: Conclave = app;
await untyped.request(String(1));

expectTypeOf((await runPlugin(refund, { order: "A1" })).output).toEqualTypeOf<{ paid: number } | undefined>();
expectTypeOf((await runPlugin(async (text: string) => text.length)).output).toEqualTypeOf<number | undefined>();
expectTypeOf((await runPlugin<number>("./a.ts")).output).toEqualTypeOf<number | undefined>();
const { error } = await runPlugin("./a.ts", 1, { callees: { echo: (input) => input, model, double } });
expectTypeOf(error?.message).toEqualTypeOf<string | undefined>();

// @ts-expect-error: a misspelt key of the file
defineConfig({ agent: {} });
// @ts-expect-error: a misspelt key of a router
defineConfig({ agents: { double, main: { mode: "router", rotes: { double: {} } } } });
// @ts-expect-error: a misspelt key of a model agent
defineConfig({ plugins: { model }, agents: { main: { model: "model", instrutions: "" } } });
// @ts-expect-error: a misspelt setting
defineConfig({ agents: { main: { use: refund, aproval: true } } });
// @ts-expect-error: a misspelt grant
defineConfig({ agents: { main: { use: "./a.ts", permissions: { netwrok: true } } } });
// @ts-expect-error: a misspelt key of a stage
defineConfig({ agents: { double, main: { mode: "pipeline", stages: [{ agent: "double", need: "a" }] } } });
// @ts-expect-error: no such route
defineConfig({ agents: { double, main: { mode: "router", routes: { triple: {} } } } });
// @ts-expect-error: no such stage
defineConfig({ agents: { double, main: { mode: "pipeline", stages: ["triple"] } } });
// @ts-expect-error: no such member
defineConfig({ agents: { double, main: { mode: "debate", members: ["double", "triple"] } } });
// @ts-expect-error: no such tool
defineConfig({ plugins: { model }, agents: { main: { model: "model", tools: [{ name: "triple" }] } } });
// @ts-expect-error: no such model
defineConfig({ plugins: { model }, agents: { main: { model: "gpt" } } });
// @ts-expect-error: no such entry
defineConfig({ entry: "triple", agents: { double } });

// Names that are worked out at run time compile, and so does all that an untyped config does.
const members: string[] = [];
defineConfig({ agents: { main: { mode: "debate", members } } });
const loose = await createConclave({ agents: { main: (input, ctx) => ctx.request("any", input) } });
expectTypeOf(await loose.request<number>("any")).toEqualTypeOf<number>();
expectTypeOf(await (await createConclave()).request("any")).toEqualTypeOf<Json>();
definePlugin<string>((text) => text.length);

declare module "conclave-agents" {
  interface ChunkTypes {
    progress: { percent: number };
  }
}
declare const chunk: Chunk;
if (chunk.type === "text") expectTypeOf(chunk.text).toEqualTypeOf<string>();
if (chunk.type === "tool-call") expectTypeOf(chunk.name).toEqualTypeOf<string>();
if (chunk.type === "progress") expectTypeOf(chunk.percent).toEqualTypeOf<number>();
definePlugin((_input, ctx) => ctx.write({ type: "anything", at: 1 }));

// A program may ask for only the methods that it calls.
declare const part: Pick<Conclave, "run" | "stream" | "submit" | "request" | "notify">;
await Promise.all([part.run("x"), part.stream("x").result, part.submit("x"), part.request("a"), part.notify("a")]);
