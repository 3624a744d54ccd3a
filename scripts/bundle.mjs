// Bundles what a sandboxed child and QuickJS start from into one file each, and lists the licences of their libraries.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "rolldown";

const { output } = await build({
  input: "dist/workers/guest/process.js",
  platform: "node",
  output: { file: "dist/workers/guest/process.cjs", format: "cjs", strict: true, comments: { jsdoc: false } },
});

const wasm = await build({
  input: "dist/workers/guest/wasm.js",
  output: { file: "dist/workers/guest/wasm.bundle.js", format: "iife", strict: true, comments: { jsdoc: false } },
});

const modules = [...output, ...wasm.output].flatMap(({ moduleIds = [] }) => moduleIds);
const folders = new Set(modules.flatMap((id) => id.match(/^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/)?.[0] ?? []));
const notices = [...folders].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `${name} ${version}\n\n${readFileSync(`${folder}/${licence}`, "utf8")}`;
});
writeFileSync("dist/workers/guest/LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n`));
