import { execFile, spawnSync } from "node:child_process";
import {
  appendFileSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import Database from "libsql";
import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { freeBytes } from "#plugins/stores/disk.js";
import { memoryStore } from "#plugins/stores/memory.js";
import { openSqlite } from "#plugins/stores/sqlite.js";
import { openBackend } from "#plugins/stores/sqlite-backend.js";
import { storeConformance } from "./conformance.js";
import { open } from "./open.mjs";
import { processConformance } from "./processes.js";

const root = mkdtempSync(join(tmpdir(), "conclave-stores-"));
afterAll(() => rmSync(root, { recursive: true }));

function fresh(use: string) {
  const home = join(mkdtempSync(join(root, use)), ".conclave");
  return { use, home, path: join(home, "store") };
}

async function opened(target: object) {
  const store = await open(target);
  onTestFinished(() => store.close());
  return store;
}

const pathsIn = (folder: string) => readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name)));
const isOnDisk = (folder: string, text: string) =>
  pathsIn(folder).some((path) => statSync(path).isFile() && readFileSync(path).includes(text));

const memory = memoryStore();
storeConformance("memory", "process", () => memory);

for (const use of ["file", "sqlite"]) {
  const shared = fresh(use);
  storeConformance(use, "machine", () => open(shared));
  processConformance(use, () => fresh(use));

  describe(`the ${use} store, on disk`, () => {
    it("is readable by its owner only, and kept out of git", async () => {
      const target = fresh(use);
      mkdirSync(target.home, { mode: 0o755 });
      await (await opened(target)).put([], "k", 1);
      for (const path of [target.home, ...pathsIn(target.home)]) expect(statSync(path).mode & 0o077, path).toBe(0);
      expect(readFileSync(join(target.home, ".gitignore"), "utf8")).toBe("*\n");
    });

    it.each(["soon", "on closing"])("erases what was cleared, %s", async (when) => {
      const target = fresh(use);
      const store = await opened(target);
      await store.put(["users", "zzsecret"], "k", "zzsecret", { text: "zzsecret" });
      await store.put(["users", "kept"], "k", "kept", { text: "kept" });
      expect(isOnDisk(target.home, "zzsecret")).toBe(true);
      await store.clear(["users", "zzsecret"]);
      if (when === "on closing") await store.close();
      await expect.poll(() => isOnDisk(target.home, "zzsecret"), { timeout: 20_000 }).toBe(false);
      expect(await (await opened(target)).search([], { text: "kept", limit: 5 })).toMatchObject([{ value: "kept" }]);
    });

    it("finishes the writes it has taken before it closes, and takes no more", async () => {
      const target = fresh(use);
      const store = await opened(target);
      const writes = Array.from({ length: 2500 }, (_, n) => store.put([], `k${n}`, n));
      await store.close();
      await Promise.all(writes);
      await expect(store.put([], "late", 1)).rejects.toThrow("the store is closed");
      expect(await (await opened(target)).list([])).toHaveLength(2500);
    });

    it("lets a process that never closes it finish its writes and exit", async () => {
      const target = fresh(use);
      const script = `import { open } from "${new URL("open.mjs", import.meta.url)}";
        (await open(${JSON.stringify(target)})).put([], "k", 1);`;
      await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]);
      expect(await (await opened(target)).get([], "k")).toMatchObject({ value: 1 });
    });

    it("names the store when it cannot be opened", async () => {
      const target = fresh(use);
      writeFileSync(target.home, "a file where the folder should be");
      await expect(open(target)).rejects.toThrow(`cannot use the store ${target.path}`);
    });
  });
}

describe("the file store's log", () => {
  it("refuses a newer format and leaves it as it is", async () => {
    const target = fresh("file");
    await (await open(target)).close();
    const log = join(target.path, "store-1.jsonl");
    writeFileSync(log, '{"format":2}\n');
    await expect(open(target)).rejects.toThrow(/store format 2.*upgrade Conclave/);
    expect(readFileSync(log, "utf8")).toBe('{"format":2}\n');
  });

  it.each([
    ["a write", '\n{"id":"x","writes":[{"op":"clear","spa'],
    ["a rewrite", '\n{"sealed":true}\n{"id":"x","writes":[{"op":"clear","space":[]}]}\n'],
  ])("carries on after a process died in the middle of %s", async (_, remains) => {
    const target = fresh("file");
    const store = await opened(target);
    await store.put([], "before", 1);
    appendFileSync(join(target.path, "store-1.jsonl"), remains);
    writeFileSync(join(target.path, "store-2.jsonl.x.draft"), '{"format":1}\n{"revis');
    await store.put([], "after", 2);
    expect(await (await opened(target)).list([])).toMatchObject([{ key: "before" }, { key: "after" }]);
  });

  it("does not grow when a record is rewritten, and an idle reader keeps up", async () => {
    const target = fresh("file");
    const [store, idle] = [await opened(target), await opened(target)];
    for (let n = 0; n < 100; n++) await store.put([], "k", { n, filler: "x".repeat(100_000) });
    expect(pathsIn(target.path).reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThan(2_000_000);
    expect(await idle.put([], "k", "mine", { ifRevision: 100 })).toBe(101);
    expect((await store.get([], "k")).value).toBe("mine");
  });
});

describe("the sqlite store's database", () => {
  it("refuses a newer format", async () => {
    const target = fresh("sqlite");
    await (await open(target)).close();
    new Database(target.path).exec("PRAGMA user_version = 2");
    await expect(open(target)).rejects.toThrow(/store format 2.*upgrade Conclave/);
  });

  it("clears a large space in pieces, between which others write, and keeps what is put meanwhile", async () => {
    const target = fresh("sqlite");
    const [store, other] = [await opened(target), await opened(target)];
    const put = (n: number) => store.put(["u"], `k${n}`, n, { text: `memory ${n} of ${n % 7} and ${n % 90}` });
    await Promise.all(Array.from({ length: 5000 }, (_, n) => put(n)));
    const clearing = store.clear(["u"]);
    await store.put(["u"], "later", 1);
    await other.put(["v"], "k", 1);
    expect(await other.list(["u"], { limit: 2 })).toHaveLength(2);
    await Promise.all([clearing, store.close()]);
    expect(await other.list(["u"])).toMatchObject([{ key: "later" }]);
  });

  it("copies a long log into the database while writes go on, and loses none of them", async () => {
    const file = join(root, "busy.db");
    const store = await openSqlite(file);
    const textOf = (n) => String(n).padEnd(100_000, ".");
    // 24 MB is less than the log holds before a commit copies it.
    for (let n = 0; n < 240; n++) await store.put(["a"], String(n), textOf(n));
    await vi.waitFor(() => expect(statSync(file).size).toBeGreaterThan(15_000_000), { timeout: 20_000 });
    for (let n = 240; n < 480; n++) await store.put(["a"], String(n), textOf(n));
    await store.close();

    const reopened = await openSqlite(file);
    onTestFinished(() => reopened.close());
    const isWhole = (await reopened.list(["a"])).map(({ value }, n) => value === textOf(n));
    expect(isWhole).toEqual(Array(480).fill(true));
  });

  it("copies a long log before a commit must, when small writes each change pages of their own", async () => {
    const file = join(root, "scattered.db");
    const store = await openSqlite(file);
    onTestFinished(() => store.close());
    const before = statSync(file).size;
    const spaces = Array.from({ length: 500 }, (_, n) => [String(n).padEnd(400, ".")]);
    for (let n = 0; statSync(`${file}-wal`).size < 21 * 2 ** 20 && statSync(file).size === before; n++) {
      await Promise.all(spaces.map((space) => store.put(space, String(n), null)));
    }
    await store.put(["a"], "last", null);
    await vi.waitFor(() => expect(statSync(file).size).toBeGreaterThan(before), { timeout: 20_000 });
  });

  it("keeps its log short with no second thread, even through a link", async () => {
    const [file, link] = [join(root, "short-log.db"), join(root, "link.db")];
    writeFileSync(file, "");
    symlinkSync(file, link);
    const backend = await openBackend(link);
    onTestFinished(() => backend.close());
    const json = JSON.stringify("x".repeat(2 ** 20));
    const sizes = [];
    for (let n = 0; n < 80; n++) {
      await backend.commit([{ op: "put", space: ["a"], key: String(n), json }]);
      sizes.push(statSync(`${file}-wal`).size / 2 ** 20);
    }
    expect(Math.max(...sizes)).toBeLessThan(34);
    // A file that stayed over the limit would mean a checkpoint in every commit.
    expect(sizes.filter((size) => size > 32)).toHaveLength(2);
  });

  it.each([
    { what: "checkpoints", script: "checkpoint-race.mjs", printed: "ok\n" },
    { what: "another process's erasures", script: "erasure-race.mjs", printed: "ok 0 lost\n" },
  ])("is not corrupted by $what that begin while the log starts again", async ({ script, printed }) => {
    // The race needs a thread to be interrupted at one point, which many quick passes on one core bring about.
    const hasFastDisk = existsSync("/dev/shm") && freeBytes("/dev/shm") > 2 ** 28;
    const folder = mkdtempSync(join(hasFastDisk ? "/dev/shm" : root, "conclave-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const command = [process.execPath, join(import.meta.dirname, script), join(folder, "store.db")];
    const [program, ...args] =
      spawnSync("taskset", ["-c", "0", "true"]).status === 0 ? ["taskset", "-c", "0", ...command] : command;
    expect((await promisify(execFile)(program, args)).stdout).toBe(printed);
  });

  it("waits for another writer's lock without holding the host, after a long series of lone writes", async () => {
    const path = join(root, "lone.db");
    const store = await openSqlite(path);
    onTestFinished(() => store.close());
    const revisions = [];
    for (let n = 0; n < 600; n++) revisions.push(await store.put(["a"], `k${n}`, n, { ifRevision: 0 }));
    expect((await store.list(["a"])).map(({ revision }) => revision)).toEqual(revisions);

    const holder = new Database(path);
    holder.exec("BEGIN IMMEDIATE");
    const first = store.put(["a"], "late", "first");
    await store.get(["a"], "k0");
    await store.get(["a"], "k1");
    holder.exec("COMMIT");
    await Promise.all([first, store.put(["a"], "late", "second")]);
    holder.close();
    expect(await store.get(["a"], "late")).toMatchObject({ value: "second" });
  });

  it("lets go of its file on closing, after a long series of lone writes, so that a backup can take its place", async () => {
    const [path, backup] = [join(root, "restored.db"), join(root, "backup.db")];
    for (const [file, size] of [
      [backup, 4000],
      [path, 1],
    ] as const) {
      const store = await openSqlite(file);
      for (let n = 0; n < 600; n++) await store.put(["a"], `k${n}`, "x".repeat(size));
      await store.close();
    }
    copyFileSync(backup, path);
    const store = await openSqlite(path);
    onTestFinished(() => store.close());
    expect(await store.get(["a"], "k599")).toMatchObject({ value: "x".repeat(4000) });
  });

  it("keeps its log bounded through a long series of lone writes", async () => {
    const path = join(root, "log.db");
    const store = await openSqlite(path);
    onTestFinished(() => store.close());
    // These fill 70 MB of log, and no commit leaves more than 33 MB in it.
    for (let n = 0; n < 6000; n++) await store.put(["a"], `k${n}`, "x".repeat(4000));
    expect(statSync(`${path}-wal`).size).toBeLessThan(45e6);
  });

  it("fails only the read whose key cannot be sent to its thread", async () => {
    const store = await openSqlite(join(root, "unsendable.db"));
    onTestFinished(() => store.close());
    await store.put(["a"], "k", 1);
    const reads = await Promise.allSettled([store.get(["a"], Symbol() as never), store.get(["a"], "k")]);
    expect(reads).toMatchObject([{ reason: { code: "INVALID_INPUT" } }, { value: { value: 1 } }]);
  });

  it("sees what others write after it has met a lock while opening", async () => {
    const file = join(root, "locked.db");
    const locker = new Database(file);
    locker.exec("BEGIN EXCLUSIVE");
    const opening = openBackend(file);
    await new Promise((resolve) => setTimeout(resolve, 20));
    locker.exec("COMMIT");
    const [reader, writer] = [await opening, await openBackend(file)];
    for (const backend of [reader, writer]) onTestFinished(() => backend.close());
    expect(await reader.get(["a"], "k")).toBeUndefined();
    await writer.commit([{ op: "put", space: ["a"], key: "k", json: "1" }]);
    expect(await reader.get(["a"], "k")).toContain("1");
  });

  it("is not stopped in the middle of a call when the process exits, which libsql does not survive", async () => {
    const mark = join(root, "mark");
    const backend = `import { writeFileSync } from "node:fs";
      export const openBackend = (mark) => ({
        get() {
          for (const end = Date.now() + 200; Date.now() < end; );
          writeFileSync(mark, "finished");
        },
      });`;
    const script = `import { openOnThread } from "#plugins/stores/thread.js";
      const module = new URL(${JSON.stringify(`data:text/javascript,${encodeURIComponent(backend)}`)});
      (await openOnThread(module, ${JSON.stringify(mark)})).get([], "k");
      setImmediate(() => process.exit());`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]);
    expect(readFileSync(mark, "utf8")).toBe("finished");
  });

  it("waits for another writer's lock, and reads meanwhile", async () => {
    const target = fresh("sqlite");
    const store = await opened(target);
    const holder = new Database(target.path);
    holder.exec("BEGIN IMMEDIATE");
    const writing = store.put([], "k", 1);
    await new Promise(setImmediate);
    expect(await store.get([], "k")).toBeNull();
    holder.exec("COMMIT");
    expect(await writing).toBeGreaterThan(0);
  });
});
