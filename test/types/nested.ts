// The compiler checks this file; it is never run. It covers keys, names and choices below the top of an entry.
import { defineConfig } from "conclave-agents";
import { z } from "zod";

const plugins = { a: (text: string) => text.length, llm: { use: "openai-compatible" } } as const;
declare const text: string;
declare const maybe: { cron: string } | undefined;

defineConfig({
  store: { use: "postgres", config: { url: text } },
  nats: { url: text, tls: { ca: text }, runs: { attempts: 1 } },
  auth: { secret: text, staff: { role: ["support"] }, limits: { daily: { tokens: 1 } } },
  schedules: { weekly: { cron: text, agent: "a", input: { agent: "data" }, missed: "skip" }, maybe },
  limits: { payload: "1MB" },
  logLevel: text,
  plugins,
  agents: {
    own: { use: "./a.ts", isolation: "wasm", permissions: { call: ["*"] }, dependencies: ["a"], timeout: "5s" },
    router: { mode: "router", routes: { a: { match: "x" } }, examples: [{ file: text }, "more.csv"] },
    debate: { mode: "debate", members: ["a"], weights: { a: 2 }, decide: { judge: "llm" } },
    pipeline: {
      mode: "pipeline",
      stages: [
        "a",
        { agent: "a", id: "again", input: { agent: "data" }, retry: { on: ["TIMEOUT"], delay: "1s" } },
        { agent: "a", needs: ["a", "again"], approval: { when: { model: "x" }, expires: "1d" } },
      ],
    },
    writer: {
      model: "llm",
      memory: false,
      output: z.object({ name: z.string() }),
      toolGroups: { g: { description: "", tools: ["a", { name: "a", input: { type: "string" } }] } },
    },
  },
});

// @ts-expect-error: a misspelt key of the budget
defineConfig({ budget: { step: 1 } });
// @ts-expect-error: a misspelt key, two levels down
defineConfig({ auth: { limits: { daily: { token: 1 } } } });
// @ts-expect-error: a misspelt key of a schedule
defineConfig({ schedules: { weekly: { corn: "" } } });
// @ts-expect-error: a misspelt key of an approval
defineConfig({ agents: { main: { use: "./a.ts", approval: { wen: "x" } } } });
// @ts-expect-error: a misspelt key of a single source of examples
defineConfig({ plugins, agents: { main: { mode: "router", routes: { a: {} }, examples: { fiel: "x" } } } });
// @ts-expect-error: a misspelt key of a loop
defineConfig({ plugins, agents: { main: { mode: "pipeline", stages: [{ agent: "a", repeat: { untill: "a" } }] } } });
// @ts-expect-error: a misspelt key of the memory
defineConfig({ plugins, agents: { main: { model: "llm", memory: { turn: 1 } } } });
// @ts-expect-error: no such placement
defineConfig({ agents: { main: { use: "./a.ts", isolation: "proces" } } });
// @ts-expect-error: no such agent to schedule
defineConfig({ plugins, schedules: { weekly: { cron: "", agent: "b" } } });
// @ts-expect-error: no such judge
defineConfig({ plugins, agents: { main: { mode: "debate", members: ["a"], decide: { judge: "b" } } } });
// @ts-expect-error: no such member to weigh
defineConfig({ plugins, agents: { main: { mode: "debate", members: ["a"], weights: { b: 1 } } } });
// @ts-expect-error: no such fallback
defineConfig({ plugins, agents: { main: { mode: "pipeline", stages: [{ agent: "a", onError: { fallback: "b" } }] } } });
// @ts-expect-error: no such stage
defineConfig({ plugins, agents: { main: { mode: "pipeline", stages: ["a", { agent: "a", needs: "llm" }] } } });
// @ts-expect-error: no such tool in a group
defineConfig({ plugins, agents: { main: { model: "llm", toolGroups: { g: { description: "", tools: ["b"] } } } } });
// @ts-expect-error: variables are not filled in when the config is an object
defineConfig({ plugins, agents: { main: { model: `\${MODEL}` } } });

// Names may be built at run time, and may be numbers.
defineConfig({ plugins, agents: { main: { model: `llm-${text}`, isolation: `${text}ess` } } });
defineConfig({ agents: { 404: "human", main: { mode: "router", routes: { 404: {} }, fallback: "404" } } });
// @ts-expect-error: no such route
defineConfig({ agents: { 404: "human", main: { mode: "router", routes: { 405: {} } } } });
