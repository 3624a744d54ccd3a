import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { local } from "./children.mjs";

const { dependencies: pinned } = JSON.parse(readFileSync(local("package.json"), "utf8"));
const pin = (...names) => names.map((name) => `${name}@${pinned[name]}`);
const npm = (cwd, ...args) =>
  execFileSync("npm", [...args, "--silent", "--ignore-scripts"], { cwd, encoding: "utf8" }).trim();

/** What each one's users install, and the module that its workflows come from. */
const PACKAGES = {
  conclave: {
    module: "conclave-agents",
    install: (dir) => [join(dir, npm(local(".."), "pack", "--pack-destination", dir))],
  },
  mastra: { module: "@mastra/core/workflows", install: () => pin("@mastra/core", "zod") },
  "openai-agents": { module: "@openai/agents", install: () => pin("@openai/agents", "zod") },
  langgraph: { module: "@langchain/langgraph", install: () => pin("@langchain/langgraph", "@langchain/core", "zod") },
};

/** Installs one contender alone into an empty project, and gives a function that measures it once. */
export function installAlone(name, dir) {
  const { module, install } = PACKAGES[name];
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, "package.json"), "{}");
  npm(dir, "install", ...install(dir));
  const files = readdirSync(join(dir, "node_modules"), { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  const megabytes = files.reduce((sum, file) => sum + statSync(join(file.parentPath, file.name)).size, 0) / 2 ** 20;
  const script = `const start = performance.now(); await import("${module}"); console.log(performance.now() - start)`;
  const importTime = () =>
    Number(execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: dir, env: { NO_COLOR: "1" } }));
  return async () => ({ megabytes, milliseconds: importTime() });
}
