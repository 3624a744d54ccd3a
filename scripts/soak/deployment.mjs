// One app with every mode, placement and feature, its server, and the loopback servers that it calls.
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createConclave } from "../../dist/index.js";
import { serve } from "../../dist/server/index.js";

export const SECRET = "a-secret-that-only-the-soak-test-has";
const NO_LIMIT = 1e9;

function model({ messages }) {
  const { role, content } = messages.at(-1);
  return role === "tool"
    ? { text: content }
    : { text: "", toolCalls: [{ id: "1", name: "child", arguments: JSON.stringify({ input: content }) }] };
}

/** Says how much base64 it was shown, or else repeats the message. */
function reader({ messages }) {
  const { parts, content } = messages.at(-1);
  return { text: parts ? `${parts[0].data.length}` : content, usage: { inputTokens: 9, outputTokens: 2 } };
}

const MODES = {
  plugins: {
    model,
    child: { use: "./edited.ts", middleware: ["retry"] },
    serial: { use: "./edited.ts", concurrency: "serial" },
    thread: { use: "./stable.ts", isolation: "thread" },
    wasm: { use: "./stable.ts", isolation: "wasm" },
    stuck: (_, ctx) => new Promise((resolve) => ctx.onAbort(resolve)),
  },
  agents: {
    router: { mode: "router", routes: { child: { match: ["[0-4]$"] } }, fallback: "wasm" },
    debate: { mode: "debate", members: ["child", "thread", "wasm"] },
    agent: { model: "model", tools: ["child"] },
    pipeline: { mode: "pipeline", stages: ["router", "serial", "debate"] },
  },
};

const features = ({ host, partner, tick }) => ({
  plugins: {
    reader,
    memories: { use: "recall" },
    help: { use: "knowledge", config: { dir: "./articles" } },
    cat: { use: "command", config: { command: "cat" } },
    fetcher: { use: "./fetcher.ts", permissions: { network: [host] } },
  },
  agents: {
    main: { model: "reader" },
    recalling: { model: "reader", recall: "memories" },
    refund: { use: (input) => input, approval: true },
    asking: (_, ctx) => ctx.question({ text: "Which order?" }),
    sleeping: (input, ctx) => ctx.sleep(50).then(() => input),
    human: { use: "human" },
    partner: { use: "a2a", config: { url: partner } },
    trained: {
      mode: "router",
      routes: {
        thread: { examples: ["where is my parcel", "my delivery is late", "track the parcel"] },
        wasm: { examples: ["I want a refund", "the invoice is wrong", "refund my card"] },
      },
      fallback: "wasm",
    },
    tick,
  },
});

export async function deploy() {
  const dir = mkdtempSync(join(tmpdir(), "conclave-soak-"));
  const write = (file, text) => writeFileSync(join(dir, file), text);
  const echo = (note) => `export default async (input) => input.question ?? input; // ${note}`;
  const edit = (note) => write("edited.ts", echo(note));
  edit("");
  write("stable.ts", echo(""));
  write("fetcher.ts", "export default async (url) => (await fetch(url)).text();");
  mkdirSync(join(dir, "articles"));
  write("articles/returns.md", "# Returns\n\nA refund reaches your card in five days.");

  const site = createServer((request, response) => response.setHeader("connection", "close").end(request.url));
  await once(site.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${site.address().port}`;
  const remote = { store: "memory", retention: "5s", logLevel: "error", agents: { main: (input) => input } };
  const partner = await serve(await createConclave(remote), { port: 0 });

  let firings = 0;
  const added = features({ host, partner: partner.url, tick: () => ++firings });
  const limits = { requestsPerMinute: NO_LIMIT, runsPerMinute: NO_LIMIT, daily: { tokens: NO_LIMIT } };
  const config = {
    store: "sqlite",
    retention: "30s",
    logLevel: "error",
    auth: { secret: SECRET, limits },
    schedules: { often: { cron: "* * * * * *", agent: "tick" } },
    plugins: { ...MODES.plugins, ...added.plugins },
    agents: { ...MODES.agents, ...added.agents },
  };
  const app = await createConclave(config, { dir });
  const server = await serve(app, { port: 0 });
  async function close() {
    await server.close();
    await partner.close();
    site.close();
    rmSync(dir, { recursive: true, force: true });
  }
  return { app, dir, url: server.url, host, edit, firings: () => firings, close };
}
