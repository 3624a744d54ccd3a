// Bundles the libraries named in bundled/ into dist/bundled/, with their licences. Installed as packages they would
// take 22 MB, nearly all of it source maps, tests and second builds. Also bundles what a sandboxed child starts from.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "rolldown";

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const { output } = await build({
  input: readdirSync("bundled").map((file) => `bundled/${file}`),
  platform: "node",
  external: (id) => Object.keys(dependencies).some((name) => id === name || id.startsWith(`${name}/`)),
  output: { dir: "dist/bundled", chunkFileNames: "shared-[name].js", comments: { jsdoc: false } },
});

const guest = await build({
  input: "dist/workers/guest/process.js",
  platform: "node",
  output: { file: "dist/workers/guest/process.cjs", format: "cjs", strict: true, comments: { jsdoc: false } },
});

const modules = [...output, ...guest.output].flatMap(({ moduleIds = [] }) => moduleIds);
const folders = new Set(modules.flatMap((id) => id.match(/^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/)?.[0] ?? []));
const notices = [...folders].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `${name} ${version}\n\n${readFileSync(`${folder}/${licence}`, "utf8")}`;
});
writeFileSync("dist/bundled/LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n`));
