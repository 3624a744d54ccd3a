// Streams to many clients at once on loopback, and checks that all finish and that the server's memory comes back.
//   node scripts/load-http.mjs [clients] [rounds]
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const [clients = 1000, rounds = 5] = process.argv.slice(2).map(Number);
const CHUNKS = 20;
const TIME_LIMIT = 300_000;
/** A leak of half a kilobyte a client passes this in the default five rounds. */
const ALLOWED_GROWTH = 2 * 2 ** 20;

await (process.send ? server() : drive());

/** Runs in a child, so that the memory measured is the server's alone. Runs are recorded, as `conclave serve` does. */
async function server() {
  const [{ createConclave }, { serve }] = [await import("conclave-agents"), await import("conclave-agents/server")];
  let waiting = [];
  const main = async (input, ctx) => {
    // Nobody is answered until all have arrived, so the streams are certain to overlap.
    await new Promise((go) => {
      if (waiting.push(go) < clients) return;
      for (const release of waiting) release();
      waiting = [];
    });
    for (let i = 0; i < CHUNKS; i++) await ctx.write(`<${input}>`).then(() => sleep(10));
    return null;
  };
  const app = await createConclave({ store: "sqlite", agents: { main: { use: main } } });
  const { url } = await serve(app, { port: 0, maxRuns: clients * 2, reconnect: 1 });
  process.on("disconnect", () => process.exit());
  process.on("message", async () => {
    while (app.plugin("main").stats.running > 0) await sleep(50);
    await sleep(500);
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    process.send({ live: heapUsed + external, rss });
  });
  process.send(url);
}

async function drive() {
  const cwd = mkdtempSync(join(tmpdir(), "conclave-load-"));
  const child = fork(new URL(import.meta.url), [clients], { cwd, execArgv: ["--expose-gc"], timeout: TIME_LIMIT });
  const exited = once(child, "exit");
  const ended = exited.then(() => assert.fail("the server ended, or ran out of time"));
  const reply = async () => (await Promise.race([once(child, "message"), ended]))[0];
  try {
    const url = await reply();
    let sent = 0;
    const round = async (name, leaves) => {
      // New numbers each round, since a repeat of an abandoned request would meet its run.
      await Promise.all(Array.from({ length: clients }, () => client(url, sent++, leaves)));
      child.send("measure");
      const { live, rss } = await reply();
      const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MB`;
      console.log(
        `${name}: ${clients} ${leaves ? "left early" : "finished"}, live ${megabytes(live)}, rss ${megabytes(rss)}`,
      );
      return live;
    };
    // The first rounds load and compile code, which stays.
    await round("warm-up", true);
    const before = await round("warm-up", false);
    await round("disconnects", true);
    let after;
    for (let i = 1; i <= rounds; i++) after = await round(`round ${i}`, false);
    assert.ok(after - before < ALLOWED_GROWTH, `live memory grew by ${after - before} bytes`);
  } finally {
    child.kill();
    await exited;
    rmSync(cwd, { recursive: true });
  }
}

/** Half the clients use REST, and half OpenAI's chat. */
async function client(url, i, leaves) {
  const [path, body, end] =
    i % 2
      ? ["/v1/runs", { input: `${i}`, mode: "stream" }, /"ok":true/]
      : [
          "/v1/chat/completions",
          { model: "main", stream: true, messages: [{ role: "user", content: `${i}` }] },
          /\[DONE]/,
        ];
  const sent = request(url + path, { method: "POST", agent: false, headers: { "content-type": "application/json" } });
  const [response] = await once(sent.end(JSON.stringify(body)), "response");
  if (leaves) {
    for await (const piece of response) if (piece.includes(`<${i}>`)) return;
    assert.fail(`client ${i} got no chunk`);
  }
  const stream = await text(response);
  assert.equal(stream.split(`<${i}>`).length - 1, CHUNKS);
  assert.match(stream, end);
}
