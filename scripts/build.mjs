// Installs what is missing, then compiles. Uses Node alone, because it runs first in a fresh clone.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

function run(command, args, options) {
  // Progress goes to stderr, so that stdout holds only the results of what runs next.
  const { status } = spawnSync(command, args, { stdio: ["ignore", 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

const compiler = "node_modules/typescript/bin/tsc";
if (!existsSync(compiler)) {
  run("npm", ["ci", "--include=dev", "--ignore-scripts"], { shell: process.platform === "win32" });
}
run(process.execPath, [compiler]);
// The console runs in a browser, so it has its own compiler settings. It takes the API's types from dist/.
run(process.execPath, [compiler, "-p", "server/console"]);
cpSync("server/console", "dist/server/console", { recursive: true, filter: (file) => !/\.(ts|json)$/.test(file) });
await import("./bundle.mjs");
chmodSync("dist/cli/main.js", 0o755);
