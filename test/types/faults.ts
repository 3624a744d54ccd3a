// Each statement has one mistake. The tests read what the compiler says of them.
import { createConclave, defineConfig } from "conclave-agents";

const plugins = { count: (text: string) => text.length };
defineConfig({ plugins, agents: { main: { model: "count", instrutions: "" } } });
defineConfig({ plugins, agents: { main: { mode: "pipeline", stages: ["cuont"] } } });
defineConfig({ agents: { main: { use: "./a.ts", concurrency: "seriel" } } });
defineConfig({ plugins: { llm: { use: "openai-compatible", config: { baseUrl: "", modle: "" } } } });
defineConfig({ middleware: ["retyr"] });
const app = await createConclave(defineConfig({ plugins, agents: { main: { mode: "pipeline", stages: ["count"] } } }));
await app.request("mian", "a");
await app.run(1);
