// Follows a page of the manual as a reader would. A code block with a title is a file to save, and a console block is
// commands with what they print. In what they print, "..." stands for any text, and on a line of its own for any lines.
import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { freePort } from "../test/ports.mjs";

const BLOCK = /^```(\w+)(?: title="(.+)")?\n([\s\S]*?)^```/gm;
const COMMAND = /^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)/gm;

function assertPrinted(command, actual, printed) {
  const pattern = printed
    .split(/(^\.\.\.\n|\.\.\.)/m)
    .map((part) => ({ "...\n": "(?:.*\\n)*", "...": ".*" })[part] ?? part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  // A table's columns are as wide as its figures, timings among them.
  const expected = new RegExp(`^${pattern.join("").replace(/ {2,}/g, " {2,}")}$`);
  // curl ends its output with no line break.
  const lines = actual.replace(/[^\n]$(?!\n)/, "$&\n");
  assert.ok(expected.test(lines), `${command}\nprinted:\n${lines}\nand not:\n${printed}`);
}

/** Starts a command in a process group of its own, so that stopping it also stops what npx started. */
function startServer(command, options) {
  const child = spawn(command, { ...options, shell: true, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  const line = once(createInterface(child.stdout), "line").then(([text]) => text);
  return {
    firstLine: Promise.race([line, closed.then(() => "")]),
    async stop() {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid);
      await closed;
    },
  };
}

/** Throws if a command fails or prints something else. One that ends in "&" is a server, and runs until the page ends. */
export async function runPage(page, cwd, env = process.env) {
  // Pages serve on port 3000, which may be taken.
  const text = page.replace(/(?<=--port |127\.0\.0\.1:)3000\b/g, await freePort());
  const options = { cwd, env: { ...env } };
  const servers = [];
  let commands = 0;
  try {
    for (const [, language, title, body] of text.matchAll(BLOCK)) {
      if (title) {
        mkdirSync(dirname(join(cwd, title)), { recursive: true });
        writeFileSync(join(cwd, title), body);
      }
      for (const [, command, printed] of language === "console" ? body.matchAll(COMMAND) : []) {
        const run = (line) => execSync(line, { ...options, encoding: "utf8", stdio: "pipe" });
        const [, variable] = command.match(/^export (\w+)=/) ?? [];
        if (variable) {
          options.env[variable] = run(`${command}; printf %s "$${variable}"`);
        } else if (command.endsWith(" &")) {
          servers.push(startServer(command.slice(0, -2), options));
          assertPrinted(command, await servers.at(-1).firstLine, printed);
        } else {
          assertPrinted(command, run(command), printed);
        }
        commands++;
      }
    }
  } finally {
    await Promise.all(servers.map((server) => server.stop()));
  }
  assert.ok(commands > 0, "the page has no commands");
}
