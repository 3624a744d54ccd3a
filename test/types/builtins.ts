// The compiler checks this file; it is never run. It covers the config of built-ins, wherever an entry can stand.
import { defineConfig, definePlugin } from "conclave-agents";
import { z } from "zod";

declare const text: string;
declare const flag: boolean;
declare const anything: unknown;
declare const settings: Record<string, unknown>;
const plugins = { a: (input: string) => input.length };
const own = definePlugin({ config: z.object({ size: z.number() }), execute: () => 1 });

defineConfig({
  store: flag ? { use: "postgres", config: { url: text } } : { use: "sqlite", config: { path: text } },
  middleware: ["redact", "a", "./guard.ts", "/srv/guard.ts", "C:\\guard.ts", text, own, { use: "cache" }],
  mcpServers: {
    local: { command: "node", args: ["main.js", 1], tools: ["read"], autoApprove: [], permissions: { read: ["."] } },
    remote: { type: "http", url: text, headers: { model: text }, timeout: "60s" },
  },
  plugins: {
    ...plugins,
    llm: { use: "openai-compatible", config: { baseUrl: text, model: "gpt", fallback: "a", body: { model: "x" } } },
    mini: { use: "local-embeddings", config: { model: "Xenova/all-MiniLM-L6-v2" } },
    help: { use: "knowledge", config: { dir: text, model: "mini", refresh: "1m" } },
    files: { use: "mcp", config: { command: "node", tools: ["read"], env: { model: "x" } } },
    web: { use: "http", config: { hosts: [text, { host: text, headers: { key: text } }], methods: ["POST"] } },
    ask: { use: "question", config: { schema: z.object({ sure: z.boolean() }) } },
    either: { use: flag ? "sqlite" : "postgres", config: { url: text } },
    computed: { use: "command", config: settings },
    spread: { use: "command", config: { ...settings, command: "ls" } },
    opaque: { use: "command", config: anything },
  },
  agents: { main: { use: "pipeline", config: { stages: ["a", { agent: "llm", needs: "a" }] } } },
});
defineConfig({ store: anything, middleware: [anything], mcpServers: settings });
defineConfig({ store: flag && "sqlite", middleware: flag ? ["retry"] : undefined, mcpServers: null });

// Middleware that is written in place gets its types.
defineConfig({
  middleware: [(input, ctx) => ctx.next(input)],
  agents: { main: { use: own, middleware: ["retry", { use: (input, ctx) => ctx.next(input) }] } },
});

// Other code may take any config, and a name that is near a built-in's may be a package's.
defineConfig({
  agents: {
    path: { use: "./a.ts", config: { any: 1 } },
    object: { use: own, config: { any: 1 } },
    variable: { use: text, config: { any: 1 } },
    installed: { use: "sqlite3", config: { any: 1 } },
    ownMode: { mode: "routr", any: 1, model: "any", config: 1 },
    someMode: { mode: text, any: 1 },
  },
});

// @ts-expect-error: a misspelt key of a model
defineConfig({ plugins: { llm: { use: "openai-compatible", config: { baseUrl: text, modle: text } } } });
// @ts-expect-error: a misspelt key of its prices
defineConfig({ plugins: { llm: { use: "ai-sdk", config: { prices: { inptu: 1 } } } } });
// @ts-expect-error: a key that belongs in the config
defineConfig({ plugins: { ...plugins, llm: { use: "openai-compatible", model: "a" } } });
// @ts-expect-error: no such model to fall back on
defineConfig({ plugins: { llm: { use: "openai-compatible", config: { fallback: "b" } } } });
// @ts-expect-error: no such model to embed with
defineConfig({ plugins: { help: { use: "knowledge", config: { model: "b" } } } });
// @ts-expect-error: a misspelt key of a command
defineConfig({ plugins: { stats: { use: "command", config: { command: text, arg: [] } } } });
// @ts-expect-error: a misspelt key of a host
defineConfig({ plugins: { web: { use: "http", config: { hosts: [{ host: text, header: {} }] } } } });
// @ts-expect-error: no such method
defineConfig({ plugins: { web: { use: "http", config: { methods: ["post"] } } } });
// @ts-expect-error: it takes no config
defineConfig({ plugins: { sums: { use: "calculator", config: { digits: 2 } } } });
// @ts-expect-error: another store's key
defineConfig({ store: { use: "sqlite", config: { url: text } } });
// @ts-expect-error: a misspelt key of one of two stores
defineConfig({ store: flag ? { use: "sqlite", config: { pth: text } } : "memory" });
// @ts-expect-error: a key that belongs in the store's config
defineConfig({ store: { use: "postgres", url: text } });
// @ts-expect-error: a misspelt key of global middleware
defineConfig({ middleware: [{ use: "retry", config: { time: 1 } }] });
// @ts-expect-error: a misspelt key of an entry's middleware
defineConfig({ agents: { main: { use: own, middleware: [{ use: "cache", config: { tll: "1m" } }] } } });
// @ts-expect-error: no such middleware
defineConfig({ plugins, agents: { main: { model: "a", middleware: ["retyr"] } } });
// @ts-expect-error: a misspelt key of an MCP server
defineConfig({ mcpServers: { files: { comand: "node" } } });
// @ts-expect-error: a mode's settings stand in the entry itself
defineConfig({ plugins, agents: { main: { mode: "pipeline", config: { stages: ["a"] } } } });
// @ts-expect-error: no such stage
defineConfig({ plugins, agents: { main: { use: "pipeline", config: { stages: ["b"] } } } });
// @ts-expect-error: no such placement, whatever the mode
defineConfig({ agents: { main: { mode: "./race.ts", isolation: "proces" } } });
