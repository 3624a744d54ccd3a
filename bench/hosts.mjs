// The cost of a listed host against a direct connection: HTTP requests, one at a time, to a loopback server.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createConclave } from "../dist/index.js";
import { startProgram } from "./children.mjs";

const ROUNDS = 7;
const TARGET = 0.3;

const SERVER = `const server = require("http").createServer((_, response) => response.end("hello"));
  server.listen(0, "127.0.0.1", () => console.log("port", server.address().port));`;

/** Gives the median milliseconds of a request. */
const CLIENT = `import http from "node:http";
  export default async function measure({ port, keepAlive }) {
    const agent = new http.Agent({ keepAlive });
    const times = [];
    for (let i = 0; i < (keepAlive ? 3000 : 300); i++) {
      const start = performance.now();
      let body = "";
      await new Promise((resolve, reject) => http.get({ host: "127.0.0.1", port, agent }, (response) =>
        response.on("data", (chunk) => (body += chunk)).on("end", resolve)).on("error", reject));
      times.push(performance.now() - start);
      if (body !== "hello") throw new Error("wrong reply");
    }
    agent.destroy();
    return times.sort((a, b) => a - b)[times.length >> 1];
  }`;
const MAIN = 'import measure from "./client.mjs"; console.log(await measure(JSON.parse(process.argv[2])));';

const program = {
  spawns: true,
  async execute(input, ctx) {
    const { stdout, stderr } = await ctx.spawn({
      command: process.execPath,
      args: ["main.mjs", JSON.stringify(input)],
    });
    const [output, errors] = await Promise.all([text(stdout), text(stderr)]);
    if (!output) throw new Error(errors);
    return Number(output);
  },
};

const server = await startProgram(process.execPath, ["-e", SERVER], /port (\d+)/);
const port = Number(server.match[1]);
const dir = mkdtempSync(join(tmpdir(), "conclave-bench-"));
writeFileSync(join(dir, "client.mjs"), CLIENT);
writeFileSync(join(dir, "main.mjs"), MAIN);

const clients = { plugin: "./client.mjs", command: program };
const networks = { direct: true, listed: [`127.0.0.1:${port}`] };
const plugins = {};
for (const [client, use] of Object.entries(clients)) {
  for (const [way, network] of Object.entries(networks))
    plugins[`${client}-${way}`] = { use, permissions: { network, read: ["."] } };
}
const app = await createConclave({ plugins }, { dir, logLevel: "warn" });

console.log("| client | connection | direct | listed | cost | target |\n| --- | --- | --- | --- | --- | --- |");
for (const keepAlive of [true, false]) {
  for (const client of Object.keys(clients)) {
    const times = { direct: [], listed: [] };
    for (let round = 0; round < ROUNDS; round++) {
      for (const way of Object.keys(networks)) {
        const result = await app.run({ port, keepAlive }, { agent: `${client}-${way}` });
        if (!result.ok) throw new Error(result.error.message);
        times[way].push(result.output);
      }
    }
    const [direct, listed] = Object.values(times).map((each) => each.sort((a, b) => a - b)[ROUNDS >> 1]);
    const figures = [direct, listed, listed - direct].map((ms) => `${ms.toFixed(3)} ms`);
    console.log(`| ${[client, keepAlive ? "kept" : "new", ...figures, keepAlive ? `${TARGET} ms` : ""].join(" | ")} |`);
    if (keepAlive && listed - direct > TARGET) process.exitCode = 1;
  }
}
await app.close();
await server.stop();
rmSync(dir, { recursive: true });
