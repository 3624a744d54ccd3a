// Evaluation, commands, listed hosts and files in messages.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { filePart } from "../../dist/index.js";
import { cli, FACES, inline, save } from "./faces.mjs";
import { range } from "./inputs.mjs";
import { timed } from "./timing.mjs";

async function evaluation(count, dir) {
  save(dir, "conclave.yaml", { agents: { main: inline } });
  save(
    dir,
    "rows.csv",
    `text,answer\n${range(count)
      .map((n) => `${n},${n}\n`)
      .join("")}`,
  );
  let megabytes;
  const { ms } = await timed(() => {
    ({ megabytes } = cli(dir, "eval", "rows.csv", "--field", "text", "--expect", "answer", "--min", "1"));
  });
  return { ms, megabytes };
}

function command(kilobytes, dir) {
  const input = "x".repeat(1024 * kilobytes);
  return FACES.library({ agents: { main: { use: "command", config: { command: "cat" } } } }, dir, (run) =>
    timed(async () => assert.equal((await run(input)).length, input.length), 10),
  );
}

/** The server closes each connection, so each request passes the list. */
async function listedHosts(count, dir) {
  const server = createServer((_, response) => response.setHeader("connection", "close").end("hello"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const use = save(dir, "get.mjs", "export default async (url) => (await fetch(url)).text();");
  const network = [...range(count - 1).map((n) => `host${n}.invalid`), host];
  return FACES.library({ agents: { main: { use, permissions: { network } } } }, dir, (run) =>
    timed(async () => assert.equal(await run(`http://${host}`), "hello"), 100),
  ).finally(() => server.close());
}

const SEEING = {
  plugins: { model: ({ messages }) => ({ text: `${messages.at(-1).parts?.[0].data.length}` }) },
  agents: { main: { model: "model" } },
};

async function show(run, kilobytes, conversation) {
  const image = filePart(randomBytes(1024 * kilobytes), "image/png");
  assert.equal(await run({ parts: [image] }, { conversation }), `${image.data.length}`);
}

const afterImages = (count, dir, store) =>
  FACES.library({ ...SEEING, store }, dir, async (run) => {
    for (let i = 0; i < count; i++) await show(run, 200, "c");
    return timed(async (n) => assert.equal(await run(`And ${n}?`, { conversation: "c" }), "undefined"), 3);
  });

export default [
  ["an evaluation of rows", "command line", [10_000, 100_000], evaluation],
  ["a payload in KB, to a command", "library", [819, 8192], command],
  ["a new connection, among listed hosts", "library", [20, 200], listedHosts],
  [
    "an image in KB, in a recorded conversation",
    "library",
    [500, 5000],
    (kilobytes, dir, store) =>
      FACES.library({ ...SEEING, store }, dir, (run) => timed((n) => show(run, kilobytes, `c${n}`), 3)),
  ],
  ["one more turn, after images of 200 KB", "library", [3, 30], afterImages],
];
