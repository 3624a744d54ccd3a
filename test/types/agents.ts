// The compiler checks this file; it is never run. It covers what routers, pipelines, debates and model agents take and give.
import { createConclave, defineConfig, definePlugin, type Json, type JsonObject } from "conclave-agents";
import { scriptedModel } from "conclave-agents/testing";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const plugins = {
  llm: scriptedModel([]),
  trim: (text: string) => text.trim(),
  count: (text: string) => text.length,
  words: (text: string) => text.split(" "),
  isEven: (n: number) => n % 2 === 0,
  order: definePlugin({ input: z.object({ text: z.string() }), execute: () => ({ id: 1 }) }),
  vip: (ticket: { text: string; tier: number }) => ticket.tier > 1,
  solver: (text: string) => ({ answer: text.length, why: "counted" }),
  unsure: (text: string): { answer?: number; why: string } => ({ why: text }),
  verdict: (text: string): "yes" | "no" | null => (text ? "yes" : null),
  dated: () => ({ at: new Date(), notes: [undefined, "late"], by: undefined as string | undefined }),
  file: "./file.ts",
} as const;
declare const names: string[];
declare const flag: boolean;

const app = await createConclave(
  defineConfig({
    plugins,
    agents: {
      chain: { mode: "pipeline", stages: ["trim", "count", { agent: "isEven", retry: 2 }] },
      optional: { mode: "pipeline", stages: ["trim", "count", { agent: "isEven", when: "count" }] },
      switched: { mode: "pipeline", stages: [{ agent: "count", enabled: flag }] },
      joined: { mode: "pipeline", stages: ["trim", "count", { agent: "isEven", needs: "trim", onError: "skip" }] },
      rescued: { mode: "pipeline", stages: [{ agent: "count", onError: { fallback: "trim" } }] },
      detailed: { mode: "pipeline", stages: [{ agent: "count", details: true }] },
      listed: { mode: "pipeline", stages: ["words", { agent: "count", each: true }] },
      gaps: { mode: "pipeline", stages: ["words", { agent: "count", each: "words", onError: "skip" }] },
      twoRoots: { mode: "pipeline", stages: ["order", { agent: "vip", needs: [] }] },
      readsMore: { mode: "pipeline", stages: ["order", { agent: "trim", input: { name: "{{ input.name }}" } }] },
      mapped: { mode: "pipeline", stages: ["count"], output: { n: "{{ count }}" } },
      computed: { mode: "pipeline", stages: names },

      main: { mode: "router", routes: { count: {}, chain: {} }, fallback: "words" },
      asking: { mode: "router", routes: { count: {} }, clarify: true },
      tickets: { mode: "router", routes: { order: {}, vip: {} } },
      partlyKnown: { mode: "router", routes: { count: {}, file: {} } },
      mixed: { mode: "router", routes: { count: {}, vip: {} } },

      numbers: { mode: "debate", members: ["solver", "count"] },
      choices: { mode: "debate", members: ["verdict", "verdict"] },
      maybe: { mode: "debate", members: ["unsure"] },
      prose: { mode: "debate", members: ["writer"] },
      matched: { mode: "debate", members: ["writer"], extract: "VERDICT: (\\w+)" },
      whole: { mode: "debate", members: ["solver"], extract: false, decide: { judge: "writer" } },

      writer: { model: "llm", handoffs: ["count"] },
      parsed: { model: "llm", parser: "count" },
      checked: { model: "llm", parser: "file", output: z.object({ urgent: z.boolean() }) },
      described: { model: "llm", output: { type: "object" } },

      nested: { mode: "pipeline", stages: ["trim", "outer"] },
      outer: { mode: "router", routes: { numbers: {}, chain: {} } },
      retried: { use: plugins.count, middleware: ["cache", { use: "retry", config: { times: 1 } }] },
      wrapped: { use: plugins.count, middleware: ["./guard.ts"] },
      cycle: { mode: "pipeline", stages: ["cycle"] },
    },
  }),
);

// A pipeline takes what its first stages take, and gives what its last stage hands on.
expectTypeOf(await app.request("chain", "a")).toEqualTypeOf<boolean>();
expectTypeOf(await app.request("optional", "a")).toEqualTypeOf<boolean | number>();
expectTypeOf(await app.request("switched", 1)).toEqualTypeOf<Json>();
expectTypeOf(await app.request("joined", "a")).toEqualTypeOf<Json>();
expectTypeOf(await app.request("rescued", "a")).toEqualTypeOf<number | string>();
expectTypeOf(await app.request("detailed", "a")).toEqualTypeOf<{ output: number; details: JsonObject }>();
expectTypeOf(await app.request("listed", "a")).toEqualTypeOf<number[] | null>();
expectTypeOf(await app.request("gaps", "a")).toEqualTypeOf<(number | null)[] | string[]>();
expectTypeOf(await app.request("twoRoots", { text: "a", tier: 1 })).toEqualTypeOf<boolean>();
expectTypeOf(await app.request("readsMore", { text: "a", name: "Ada" })).toEqualTypeOf<string>();
expectTypeOf(await app.request("mapped", "a")).toEqualTypeOf<Json>();
expectTypeOf(await app.request("computed", 1)).toEqualTypeOf<Json>();
// @ts-expect-error: the first stage takes text
await app.request("chain", 1);
// @ts-expect-error: the second root needs a tier
await app.request("twoRoots", { text: "a" });

// A router takes what every desk takes, and gives what any desk gives.
const routed = await app.run("a");
if (routed.ok) expectTypeOf(routed.output).toEqualTypeOf<number | boolean | string[]>();
expectTypeOf(await app.request("asking", "a")).toEqualTypeOf<number | string>();
expectTypeOf(await app.request("tickets", { text: "a", tier: 1 })).toEqualTypeOf<{ id: number } | boolean>();
expectTypeOf(await app.request("partlyKnown", "a")).toEqualTypeOf<Json>();
expectTypeOf(await app.request("mixed", 1)).toEqualTypeOf<number | boolean>();
// @ts-expect-error: the desks take text
await app.run({ text: "a" });
// @ts-expect-error: one desk needs a tier
await app.request("tickets", { text: "a" });

// A debate gives the answer in its members' replies.
expectTypeOf(await app.request("numbers", "a")).toEqualTypeOf<number>();
expectTypeOf(await app.request("choices", "a")).toEqualTypeOf<string>();
expectTypeOf(await app.request("maybe", "a")).toEqualTypeOf<number | { answer?: number; why: string }>();
expectTypeOf(await app.request("prose", "a")).toEqualTypeOf<Json>();
expectTypeOf(await app.request("matched", "a")).toEqualTypeOf<string>();
expectTypeOf(await app.request("whole", "a")).toEqualTypeOf<{ answer: number; why: string }>();
// @ts-expect-error: the members take text
await app.request("numbers", 1);

expectTypeOf(await app.request("writer", "a", { conversation: "c" })).toEqualTypeOf<string>();
expectTypeOf(await app.request("writer", { any: "object" })).toEqualTypeOf<string>();
expectTypeOf(await app.request("writer", { $op: "step", input: "a" }, { conversation: "c" })).toEqualTypeOf<Json>();
expectTypeOf(await app.request("parsed", "a")).toEqualTypeOf<number>();
expectTypeOf(await app.request("checked", "a")).toEqualTypeOf<{ urgent: boolean }>();
expectTypeOf(await app.request("described", "a")).toEqualTypeOf<Json>();

expectTypeOf(await app.request("nested", "a")).toEqualTypeOf<number | boolean>();
expectTypeOf(await app.request("cycle")).toEqualTypeOf<Json>();
expectTypeOf(await app.request("dated")).toEqualTypeOf<{
  at: string;
  notes: (string | null)[];
  by: string | undefined;
}>();
// @ts-expect-error: a misspelt option
await app.run("a", { converstion: "c" });

// Middleware that may change a value hides its type.
expectTypeOf(await app.request("retried", "a")).toEqualTypeOf<number>();
expectTypeOf(await app.request("wrapped", 1)).toEqualTypeOf<Json>();
const redacted = await createConclave(defineConfig({ middleware: ["redact"], plugins }));
expectTypeOf(await redacted.request("count", "a")).toEqualTypeOf<Json>();

// While people have a conversation, their desk answers in place of the agent.
const staffed = await createConclave(defineConfig({ plugins, agents: { people: { use: "human" } } }));
expectTypeOf(await staffed.request("people", "a")).toEqualTypeOf<string>();
expectTypeOf(await staffed.request("count", "a", { user: "u" })).toEqualTypeOf<number>();
expectTypeOf(await staffed.request("count", "a", { conversation: "c", user: "u" })).toEqualTypeOf<number | string>();
