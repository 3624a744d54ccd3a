// Measures each feature at one size and at ten times that. Linux only.
// Usage: npm run bench:scale [-- [--store postgres|nats] WORD...], to run only the rows whose title has one of those words.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import core from "./scale/core.mjs";
import search from "./scale/search.mjs";
import serving from "./scale/serving.mjs";
import { STORES } from "./scale/stores.mjs";
import tools from "./scale/tools.mjs";
import waits from "./scale/waits.mjs";

const options = { store: { type: "string", default: "sqlite" } };
const { values, positionals: words } = parseArgs({ options, allowPositionals: true });
const startStore = STORES[values.store];
if (!startStore) throw new Error(`there is no store "${values.store}"; choose from ${Object.keys(STORES).join(", ")}`);
const isChosen = ([title]) => words.length === 0 || words.some((word) => title.includes(word));
const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");

console.log("| work | through | size: CPU time, peak memory | growth at 10x |\n| --- | --- | --- | --- |");
for (const [title, face, sizes, measure] of [...core, ...waits, ...search, ...serving, ...tools].filter(isChosen)) {
  const results = [];
  for (const size of sizes) {
    const dir = mkdtempSync(join(tmpdir(), "conclave-scale-"));
    const { store, stop } = await startStore(dir);
    try {
      results.push({ size, ...(await measure(size, dir, store)) });
    } finally {
      await stop();
      rmSync(dir, { recursive: true, force: true });
    }
  }
  const cells = results.map(
    ({ size, ms, megabytes }) =>
      `${size.toLocaleString("en")}: ${figure(ms)} ms${megabytes ? `, ${figure(megabytes)} MB` : ""}`,
  );
  console.log(`| ${title} | ${face} | ${cells.join("; ")} | ${(results.at(-1).ms / results.at(-2).ms).toFixed(1)}x |`);
}
