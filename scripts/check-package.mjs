// Installs the package outside the checkout, from a tarball and from git, and uses it as a newcomer would.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import semver from "semver";
import { runPage } from "./run-page.mjs";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const MAX_MEGABYTES = 120;
const { devDependencies, engines } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

const CONSUMER = `import { createConclave, definePlugin, type Result } from "conclave-agents";
import { scriptedModel } from "conclave-agents/testing";
import { z } from "zod";

const greet = definePlugin({
  input: z.object({ name: z.string() }),
  output: z.string(),
  config: z.object({ greeting: z.string().default("Hello") }),
  setup: () => ({ count: 0 }),
  execute: ({ name }, ctx) => \`\${ctx.config.greeting.trim()}, \${name.trim()} \${++ctx.self.count}\`,
});
// @ts-expect-error: the output schema wants a string
definePlugin({ output: z.string(), execute: () => 1 });
// @ts-expect-error: the input has no such field
definePlugin({ input: z.object({ name: z.string() }), execute: (input) => input.age });

definePlugin({ on: { placed: (order: { id: number }) => order.id } });

const app = await createConclave({
  plugins: { model: scriptedModel([]), size: definePlugin((text: string) => text.length) },
  agents: { main: greet, bare: (_, ctx) => ctx.name, entry: { use: (_, ctx) => ctx.name, timeout: "1s" } },
});
const result: Result<string> = await app.run<string>({ name: "world" });
console.log(result.ok ? result.output.trim() : result.error.code);
await app.close();
`;

async function checkConsole(command, cwd) {
  const server = spawn(command, ["serve", "--port", "0"], { cwd, stdio: ["ignore", "pipe", "inherit"] });
  try {
    const [url] = String(await once(server.stdout, "data", { signal: AbortSignal.timeout(60_000) })).match(
      /http:\/\/[\d.:]+/,
    );
    const page = await fetch(url);
    const [, script] = (await page.text()).match(/<script[^>]+src="([^"]+)"/);
    assert.equal((await fetch(new URL(script, page.url))).status, 200);
  } finally {
    server.kill();
    await once(server, "exit");
  }
}

/** Looks at what a user's install chose, which the repository's lock file and overrides have no say in. */
function checkDependencies(dir) {
  const { packages } = JSON.parse(readFileSync(join(dir, "package-lock.json"), "utf8"));
  const oldest = semver.minVersion(engines.node);
  const tooNew = Object.entries(packages)
    .filter(([, { engines }]) => !semver.satisfies(oldest, engines?.node ?? "*"))
    .map(([path, { version, engines }]) => `${path} ${version} needs Node ${engines.node}`);
  // This is why package.json holds back @nats-io/* and fastify's light-my-request, whose later versions bring such packages.
  assert.deepEqual(tooNew, [], `an install on Node ${oldest} would print engine warnings:\n${tooNew.join("\n")}`);

  const files = readdirSync(join(dir, "node_modules"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => statSync(join(parentPath, name)));
  // esbuild's install script gives its program a second name with a hard link, which takes no more room.
  const sizes = new Map(files.map(({ ino, size }) => [ino, size]));
  const megabytes = [...sizes.values()].reduce((sum, size) => sum + size) / 2 ** 20;
  console.log(`the install takes ${megabytes.toFixed(1)} MB`);
  assert.ok(megabytes <= MAX_MEGABYTES, `an install may take ${MAX_MEGABYTES} MB`);
}

/** Each is followed in a folder below the project, where npx and imports find the install. */
async function checkTutorials(dir) {
  const tutorials = join(dir, "node_modules/conclave-agents/docs/tutorials");
  for (const page of readdirSync(tutorials)) {
    const folder = join(dir, `tutorial-${basename(page, ".md")}`);
    mkdirSync(folder);
    await runPage(readFileSync(join(tutorials, page), "utf8"), folder, { ...process.env, npm_config_offline: "true" });
    console.log(`completed ${page}`);
  }
}

async function check(dir, source) {
  mkdirSync(dir);
  writeFileSync(join(dir, "package.json"), '{ "type": "module" }');
  const tools = ["typescript", "@types/node"].map((name) => `${name}@${devDependencies[name]}`);
  run(dir, "npm", "install", "--loglevel=error", source);
  checkDependencies(dir);
  await checkTutorials(dir);
  run(dir, "npm", "install", "--loglevel=error", "zod@4", ...tools);
  const conclave = join(dir, "node_modules/.bin/conclave");

  const outputs = {};
  for (const example of ["support", "report", "debate"]) {
    const [, next] = run(dir, conclave, "init", example, "--dir", example).match(/npx conclave (.*)/);
    outputs[example] = run(join(dir, example), conclave, ...next.split(" "));
    const [, schema] = readFileSync(join(dir, example, "conclave.yaml"), "utf8").match(/\$schema=(.*)/);
    assert.ok(existsSync(join(dir, example, schema)), `${schema} is missing`);
  }
  assert.match(outputs.support, /ran: wasm\)\n {2}Order A-1042/);
  assert.match(readFileSync(join(dir, "report/out/report.html"), "utf8"), /<svg/);
  assert.match(outputs.debate, /accuracy/i);
  await checkConsole(conclave, join(dir, "support"));

  writeFileSync(join(dir, "consumer.ts"), CONSUMER);
  const options = ["--strict", "--module", "nodenext", "--target", "es2023", "--types", "node"];
  execFileSync(join(dir, "node_modules/.bin/tsc"), [...options, "consumer.ts"], { cwd: dir, stdio: "inherit" });
  assert.equal(run(dir, process.execPath, "consumer.js"), "Hello, world 1\n");
  console.log(`works when installed from ${source.split(":")[0] === "git+file" ? "git" : "a tarball"}`);
}

const scratch = mkdtempSync(join(tmpdir(), "conclave-package-"));
try {
  await check(
    join(scratch, "tarball"),
    join(scratch, run(ROOT, "npm", "pack", "--silent", "--pack-destination", scratch).trim()),
  );
  await check(join(scratch, "git"), `git+${pathToFileURL(ROOT)}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
