// Installs what is missing, then compiles. Uses Node alone, because it runs first in a fresh clone.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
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
await import("./build-console.mjs");
await import("./bundle.mjs");
chmodSync("dist/cli/main.js", 0o755);
