import Database from "libsql";
import { isBusy } from "./sqlite-locks.js";

const READ = "SELECT 1 FROM records LIMIT 1";

/**
 * Makes all of a connection's checkpoints. Before 3.51.3, SQLite corrupts the database if another connection restarts
 * the log just as a checkpoint begins. An open read rules that out: it keeps the log from restarting or, if all is
 * copied already, the checkpoint from acting.
 */
export class WriteAheadLog {
  private readonly reader: Database.Database;

  constructor(
    private readonly db: Database.Database,
    file: string,
  ) {
    this.reader = new Database(file);
  }

  /** Opens the reader's files now. Later, their names may lead to another database. */
  open(): void {
    this.reader.exec(READ);
  }

  /** Copies as much of the log into the database as it can. */
  copy(): void {
    this.checkpoint("PASSIVE", "BEGIN");
  }

  /** Empties the log, and returns whether that succeeded. It fails while another process uses the log. */
  empty(): boolean {
    try {
      // Only a read that begins when all is copied lets the log be emptied, so writers are held off during the copy.
      this.checkpoint("PASSIVE", "BEGIN IMMEDIATE");
      // TRUNCATE needs the read too: if another connection is writing, it goes on as PASSIVE, without the lock.
      return this.checkpoint("TRUNCATE", "BEGIN");
    } catch (error) {
      if (isBusy(error)) return false;
      throw error;
    }
  }

  close(): void {
    this.reader.close();
  }

  private checkpoint(mode: "PASSIVE" | "TRUNCATE", begin: "BEGIN" | "BEGIN IMMEDIATE"): boolean {
    try {
      this.reader.exec(`${begin}; ${READ}`);
      const [[wasBlocked]] = this.db.prepare(`PRAGMA wal_checkpoint(${mode})`).raw().all() as [[number]];
      return wasBlocked === 0;
    } finally {
      if (this.reader.inTransaction) this.reader.exec("ROLLBACK");
    }
  }
}
