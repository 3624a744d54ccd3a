// Fails if source files import one another in a circle. Biome's noImportCycles misses `import("./a.js").Type`.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { parseAst } from "rolldown/parseAst";

/** Every import, re-export, `import()` call and `import()` type keeps its specifier in `source`. */
function specifiersIn(node) {
  if (typeof node !== "object" || node === null) return [];
  return [node.source?.value ?? [], ...Object.values(node).map(specifiersIn)].flat();
}

function importsOf(file) {
  return specifiersIn(parseAst(readFileSync(file, "utf8"), { lang: file.endsWith("x") ? "tsx" : "ts" }, file))
    .filter((specifier) => specifier.startsWith("."))
    .map((specifier) => posix.join(posix.dirname(file), specifier));
}

const list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.ts", "*.cts", "*.tsx", ":!test"];
const files = execFileSync("git", list, { encoding: "utf8" }).split("\0").filter(existsSync);
const byCompiledName = new Map(files.map((file) => [file.replace(/tsx?$/, "js"), file]));
const visited = new Set();
const circles = new Set();

function visit(file, path) {
  if (path.includes(file)) circles.add([...path.slice(path.indexOf(file)), file].join(" -> "));
  if (visited.has(file)) return;
  visited.add(file);
  for (const name of importsOf(file)) {
    if (byCompiledName.has(name)) visit(byCompiledName.get(name), [...path, file]);
  }
}

for (const file of files) visit(file, []);
for (const circle of circles) console.error(`circle: ${circle}`);
console.log(`${circles.size} import circles among ${files.length} source files`);
process.exitCode = circles.size > 0 ? 1 : 0;
