// What a connection must do about another's lock.
import { setTimeout as sleep } from "node:timers/promises";
import type Database from "libsql";
import { storeFailure } from "./backend.js";

const BUSY_LIMIT = 30_000;

export const isBusy = (error: unknown): boolean => /database is locked|locking protocol/.test((error as Error).message);

/** Waits for another process's lock here, because SQLite's own wait would hold up reads. */
export async function whenFree<T>(file: string, work: () => T, limit = BUSY_LIMIT): Promise<T> {
  for (let deadline: number | undefined; ; await sleep(1 + Math.random() * 4)) {
    try {
      return work();
    } catch (cause) {
      deadline ??= performance.now() + limit;
      if (!isBusy(cause) || performance.now() > deadline) throw storeFailure(file, cause);
    }
  }
}

/** For each connection, the read that has met a lock. */
const unfinished = new WeakMap<Database.Database, () => unknown>();

/**
 * Runs a prepared statement that only reads. libsql leaves one open if it meets a lock, and its connection would then
 * keep its next snapshot for good. Only running that statement again ends it, so this comes before any other work.
 */
export function read<T>(db: Database.Database, run: () => T): T {
  finishRead(db);
  try {
    return run();
  } catch (error) {
    if (isBusy(error)) unfinished.set(db, run);
    throw error;
  }
}

function finishRead(db: Database.Database): void {
  const run = unfinished.get(db);
  if (!run) return;
  unfinished.delete(db);
  read(db, run);
}

/** A pragma's value. */
export function pragma(db: Database.Database, name: string): number {
  const statement = db.prepare(`PRAGMA ${name}`).raw();
  const [[value]] = read(db, () => statement.all() as [[number]]);
  return value;
}

export function transaction<T>(db: Database.Database, work: () => T): T {
  finishRead(db);
  db.exec("BEGIN IMMEDIATE");
  try {
    const result = work();
    db.exec("COMMIT");
    return result;
  } finally {
    // Some errors, such as a full disk, have rolled back already.
    if (db.inTransaction) db.exec("ROLLBACK");
  }
}
