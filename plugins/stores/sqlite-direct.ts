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

const SCHEMA = "store";

export function connectDirectly(file: string): DirectConnection {
  // libsql keeps a closed connection's own file open until its statements are collected, but lets go of a detached one.
  const db = new Database(":memory:");
  db.prepare(`ATTACH ? AS ${SCHEMA}`).run([file]);
  const close = () => {
    db.exec(`DETACH ${SCHEMA}`);
    db.close();
  };
  try {
    const disk = new DiskGuard(db, file, () => false, SCHEMA);
    const sql = disk.open(() => prepare(db, file, SCHEMA));
    const tryCommit = (writes: Write[]) => {
      try {
        return disk.reserveFor(writes) ? commitTo(db, sql, writes) : undefined;
      } catch {
        // The store's thread tries the same writes, and reports a fault that lasts.
        return undefined;
      }
    };
    return { tryCommit, close };
  } catch (error) {
    close();
    throw error;
  }
}
