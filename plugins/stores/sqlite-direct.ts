import Database from "libsql";
import type { Write, WriteResult } from "./backend.js";
import { DiskGuard } from "./sqlite-disk.js";
import { commitTo, prepare } from "./sqlite-tables.js";

/** A connection for the host's own thread. It never waits for a lock, and leaves checkpoints to the store's thread. */
export interface DirectConnection {
  /** Gives undefined, with nothing written, if the database is locked or anything else goes wrong. */
  tryCommit(writes: Write[]): WriteResult[] | undefined;
  close(): void;
}

export function connectDirectly(file: string): DirectConnection {
  const db = new Database(file);
  try {
    const disk = new DiskGuard(db, file);
    const sql = disk.open(() => prepare(db, file));
    db.exec("PRAGMA wal_autocheckpoint = 0");
    const tryCommit = (writes: Write[]) => {
      try {
        return disk.reserveFor(writes) ? commitTo(db, sql, writes) : undefined;
      } catch {
        // The store's thread tries the same writes, and reports a fault that lasts.
        return undefined;
      }
    };
    return { tryCommit, close: () => db.close() };
  } catch (error) {
    db.close();
    throw error;
  }
}
