// Fills the small disk that holds a store, deletes a run, and prints what happened. Arguments: the store and a folder.
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createConclave } from "conclave-agents";

const [store, dir] = process.argv.slice(2);
const open = () => createConclave({ store, agents: { main: () => 1 } }, { dir, logTo: { write() {} } });
const isOnDisk = (text) =>
  readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .some((path) => statSync(path).isFile() && readFileSync(path).includes(text));

let app = await open();
await app.run("zzlarge ".repeat(100_000), { runId: "large" });
let result;
for (let n = 0; n === 0 || result.ok; n++) result = await app.run("x".repeat(20_000), { runId: `r${n}` });
await app.runs.delete("r0");
await app.close();
try {
  writeFileSync(join(dir, "other"), Buffer.alloc(2 ** 23));
} catch (error) {
  if (error.code !== "ENOSPC" && error.code !== "EFBIG") throw error;
}

app = await open();
await app.runs.delete("large");
const ids = (await app.runs.list({ agents: ["main"], limit: 1000 })).runs.map(({ id }) => id);
await app.close();
app = await open();
const next = await app.run("x".repeat(20_000));
await app.close();
const oldest = ids.at(-1);
console.log(JSON.stringify({ refusal: result.error.message, oldest, hasRoom: next.ok, isKept: isOnDisk("zzlarge") }));
