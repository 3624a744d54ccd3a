import { execFile, spawnSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { project, ROOT } from "../support.js";

/** Arguments for bubblewrap that run a command with a small disk on this folder. */
const onSmallDisk = (dir: string, megabytes = 6) => [
  "--dev-bind",
  "/",
  "/",
  "--size",
  String(megabytes * 2 ** 20),
  "--tmpfs",
  dir,
];
const canMount = spawnSync("bwrap", [...onSmallDisk(join(ROOT, "docs")), "true"]).status === 0;

test.runIf(canMount).each([
  ["sqlite", { hasRoom: true, isKept: false }],
  ["file", {}],
])("on a full disk, the %s store still opens, lists and deletes runs (needs bubblewrap)", async (store, expected) => {
  const dir = project();
  const command = [process.execPath, join(ROOT, "test/stores/full-disk.mjs"), store, dir];
  const { stdout } = await promisify(execFile)("bwrap", [...onSmallDisk(dir), ...command]);
  expect(JSON.parse(stdout)).toMatchObject({
    refusal: expect.stringMatching(/disk is full|no space left/),
    oldest: "r1",
    ...expected,
  });
});

test.runIf(process.platform === "linux").each(["sqlite", "file"])(
  "under a limit on the size of files, deleting a run makes room in the %s store (needs Linux)",
  async (store) => {
    const command = [process.execPath, join(ROOT, "test/stores/full-disk.mjs"), store, project()];
    const { stdout } = await promisify(execFile)("sh", ["-c", 'ulimit -f 6000 && exec "$@"', "sh", ...command]);
    expect(JSON.parse(stdout)).toMatchObject({ oldest: "r1", hasRoom: true, isKept: false });
  },
);

test.runIf(canMount)(
  "on a full disk, a large deletion leaves no end of a page unerased (needs bubblewrap)",
  async () => {
    const dir = project();
    const script = `import { readFileSync } from "node:fs";
    import { openSqlite } from "#plugins/stores/sqlite.js";
    const store = await openSqlite(process.argv[1]);
    const put = (word, n) => store.put([word], String(n), word.repeat(30_000)).catch(() => null);
    for (let n = 0; await put(n % 2 ? "secret" : "public", n); n++);
    await store.clear(["secret"]);
    await store.close();
    console.log(["public", "secret"].filter((word) => readFileSync(process.argv[1]).includes(word)).join());`;
    const command = [process.execPath, "--input-type=module", "-e", script, join(dir, "store.db")];
    const { stdout } = await promisify(execFile)("bwrap", [...onSmallDisk(dir, 20), ...command], { cwd: ROOT });
    expect(stdout).toBe("public\n");
  },
);
