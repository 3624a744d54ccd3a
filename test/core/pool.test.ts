import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { allRows } from "#plugins/report/all-rows.js";
import { pooled } from "#protocol/pool/pool.js";
import { project, until } from "../support.js";

const TASKS = `import { threadId } from "node:worker_threads";
export function meet(cells) {
  Atomics.add(cells, 0, 1);
  while (Atomics.load(cells, 0) < 2);
  return threadId;
}
export function refuse() {
  throw Object.assign(new Error("no such row"), { code: "NOT_FOUND" });
}
export function die() {
  process.exit(1);
}`;

const counter = () => new Int32Array(new SharedArrayBuffer(4));

function task(name: string) {
  const url = pathToFileURL(join(project({ "tasks.mjs": TASKS }), "tasks.mjs")).href;
  return pooled<unknown, unknown>(url, { [name]: () => {} }[name]!);
}

test("two tasks run at once, in threads that later tasks use again", async () => {
  const meet = task("meet");
  const pair = (cells = counter()) => Promise.all([meet(cells), meet(cells)]);
  const threads = new Set(await pair());
  expect([threads.size, threads.has(0)]).toEqual([2, false]);
  expect(new Set(await pair())).toEqual(threads);
});

test("an abort stops a task that never yields, with the signal's reason", async () => {
  const [cells, control] = [counter(), new AbortController()];
  const stuck = task("meet")(cells, control.signal);
  await until(() => Atomics.load(cells, 0) === 1);
  control.abort(new Error("enough"));
  await expect(stuck).rejects.toThrow("enough");
});

test("a thread that dies fails only its task, and an error keeps its code", async () => {
  await expect(task("die")(0)).rejects.toThrow(/exited/);
  await expect(task("refuse")(0)).rejects.toMatchObject({ code: "NOT_FOUND", message: "no such row" });
  await expect(task("absent")(0)).rejects.toThrow(/must export "absent"/);
});

test.each([3, 60_000])("a file of %i rows is read whole and in order, and its bad row is named", async (count) => {
  const rows = Array.from({ length: count }, (_, id) => ({ id: `${id}`, text: `café, order ${id}` }));
  const lines = rows.map(({ id, text }) => `${id},"${text}"\n`).join("");
  const file = join(project({ "rows.csv": `id,text\n${lines}1,2,3\n` }), "rows.csv");
  const { signal } = new AbortController();
  const problem = expect.stringContaining(`line ${count + 2}: the header has 2 columns`);
  expect(await allRows({ file, onError: "skip" }, signal)).toEqual({ rows, skipped: [problem] });
  await expect(allRows({ file, onError: "fail" }, signal)).rejects.toMatchObject({
    code: "INVALID_INPUT",
    message: problem,
  });
});
