import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { openSqlite } from "#plugins/stores/sqlite.js";
import { project } from "../support.js";

const USERS = 3000;
const users = Array.from({ length: USERS }, (_, n) => (n * 7919) % USERS);
const isKept = (user: number) => user % 2 === 1;
const spaceOf = (user: number) => ["users", `user-${user}-id`];
/** Some values fill pages of their own, which a sweep must not take for a b-tree's. */
const saidBy = (user: number) => `user-${user}-said ${"\r\n".repeat(user % 50 ? user % 90 : 3000)}`;

async function opened(file: string) {
  const store = await openSqlite(file);
  onTestFinished(() => store.close());
  return store;
}

/** A store of over one step's pages, which SQLite has rearranged many times, with every other user just cleared. */
async function halfCleared() {
  const file = join(project({}), "store.db");
  const store = await opened(file);
  for (const key of ["a", "b", "a"])
    await Promise.all(users.map((user) => store.put(spaceOf(user), key, saidBy(user))));
  await Promise.all(users.map((user) => isKept(user) || store.clear(spaceOf(user))));
  return { file, store };
}

function clearedIn(file: string): string[] {
  const found = readFileSync(file, "latin1").matchAll(/user-(\d+)-(id|said)/g);
  return [...found].filter(([, user]) => !isKept(Number(user))).map(([text]) => text);
}

async function expectSwept(file: string, store: Awaited<ReturnType<typeof opened>>) {
  // An empty log shows that the file holds every change.
  await expect.poll(() => readFileSync(`${file}-wal`).length + clearedIn(file).length, { timeout: 30_000 }).toBe(0);
  for (const user of users.filter(isKept)) {
    expect((await store.list(spaceOf(user))).map(({ value }) => value)).toEqual([saidBy(user), saidBy(user)]);
  }
  await store.close();
  const db = new Database(file);
  expect(db.prepare("PRAGMA integrity_check").raw().all()).toEqual([["ok"]]);
  db.close();
}

test("no copy of a cleared record stays in the file, and the other records are whole", async () => {
  const { file, store } = await halfCleared();
  await expectSwept(file, store);
});

test("the next process sweeps what was cleared just before a crash", async () => {
  const { file } = await halfCleared();
  const crashed = join(project({}), "store.db");
  for (const suffix of ["", "-wal"]) copyFileSync(file + suffix, crashed + suffix);
  await expectSwept(crashed, await opened(crashed));
});
