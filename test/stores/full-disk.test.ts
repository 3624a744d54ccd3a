import { execFile, spawnSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { project, ROOT } from "../support.js";

/** Arguments for bubblewrap that run a command with a disk of 6 MB on this folder. */
const onSmallDisk = (dir: string) => ["--dev-bind", "/", "/", "--size", String(6 * 2 ** 20), "--tmpfs", dir];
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
