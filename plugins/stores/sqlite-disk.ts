import type Database from "libsql";
import type { Write } from "./backend.js";
import { freeBytes, isDiskFull, maxFileSize, Reserve, sizeOf } from "./disk.js";
import { pragma } from "./sqlite-locks.js";

/** A commit writes whole pages, so small ones are cheaper. */
export const PAGE_SIZE = 2048;
/** The room that a deletion may use on a full disk. */
const SPARE = 2 ** 19;
/** The reserve's size is checked again after about this many bytes have been written. */
const CHECK_INTERVAL = 2 ** 17;
/** A guess at what a write adds to the database besides its value. */
const WRITE_COST = 2 ** 9;
/** The most free pages that one trunk page of SQLite's free list names, at our page size. */
const TRUNK_PAGES = 512;

/**
 * Keeps a database usable on a full disk. A deletion needs room in the write-ahead log, and emptying the log needs room
 * for the database to grow, so the reserve is as large as both.
 */
export class DiskGuard {
  private readonly reserve: Reserve;
  private unchecked = CHECK_INTERVAL;

  constructor(
    private readonly db: Database.Database,
    private readonly file: string,
    /** Empties the write-ahead log, and returns whether that succeeded. */
    private readonly emptyLog: () => boolean,
    private readonly schema = "main",
  ) {
    this.reserve = new Reserve(`${file}-reserve`);
  }

  /** Even a reader needs disk space, to create the shared memory file. */
  open<T>(prepare: () => T): T {
    const limited = () => {
      const prepared = prepare();
      // A log that holds more than the database may take could never be emptied.
      const pages = Math.floor(maxFileSize() / PAGE_SIZE);
      if (pages < this.pragma("max_page_count")) this.set(`max_page_count = ${pages}`);
      return prepared;
    };
    try {
      return limited();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      return this.withReserve(limited);
    }
  }

  write<T>(writes: Write[], commit: () => T): T {
    try {
      if (this.reserveFor(writes)) return commit();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
    }
    return this.withReserve(() => {
      const hasPuts = writes.some(({ op }) => op === "put");
      const outcomes = hasPuts ? this.withinRoom(commit) : this.deleting(commit);
      this.tidy();
      return outcomes;
    });
  }

  close(): void {
    if (this.tidy()) this.reserve.shrink(SPARE);
  }

  /** Empties the log if there is room. What is in the log is safe either way. */
  private tidy(): boolean {
    try {
      return this.emptyLog();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      return false;
    }
  }

  /** Grows the reserve to cover these writes, and returns whether there was room. */
  reserveFor(writes: Write[]): boolean {
    let size = 0;
    for (const write of writes) size += write.op === "put" ? write.json.length : 0;
    this.unchecked += size + WRITE_COST * writes.length;
    if (this.unchecked < CHECK_INTERVAL) return true;
    const growth = this.pragma("page_count") * PAGE_SIZE - sizeOf(this.file);
    if (!this.reserve.fill(SPARE + Math.max(0, growth) + size)) return false;
    this.unchecked = 0;
    return true;
  }

  private withReserve<T>(work: () => T): T {
    this.reserve.shrink(0);
    try {
      return work();
    } finally {
      this.reserve.fill(SPARE);
      this.unchecked = CHECK_INTERVAL;
    }
  }

  /** Lets puts use the pages that deletions have freed, but not grow the database into the reserve's room. */
  private withinRoom<T>(commit: () => T): T {
    this.emptyLog();
    const growth = Math.floor(Math.max(0, freeBytes(this.file) - SPARE) / 2 / PAGE_SIZE);
    const most = this.pragma("max_page_count");
    this.set(`max_page_count = ${Math.min(most, this.pragma("page_count") + growth)}`);
    try {
      return commit();
    } finally {
      this.set(`max_page_count = ${most}`);
    }
  }

  /** Zeroing a large record takes as much room in the log as the record. Without that room, it is zeroed afterwards. */
  private deleting<T>(commit: () => T): T {
    this.tidy();
    try {
      return commit();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
    }
    this.emptyLog();
    const free = this.pragma("freelist_count");
    this.set("secure_delete = FAST");
    try {
      const outcomes = commit();
      this.zeroFreePages(Math.max(0, free - TRUNK_PAGES));
      return outcomes;
    } finally {
      this.set("secure_delete = ON");
    }
  }

  /** Fills free pages with rows of zeros, outside every space, until `left` remain. The latest freed are used first. */
  private zeroFreePages(left: number): void {
    const overflowBytes = PAGE_SIZE - 4;
    try {
      for (let free = this.pragma("freelist_count"); free > left; free = this.pragma("freelist_count")) {
        this.emptyLog();
        // SQLite fills a row's last page to its end only if a fair remainder stays in the row's own cell.
        const size = Math.min(free - left, CHECK_INTERVAL / PAGE_SIZE) * overflowBytes + PAGE_SIZE / 8;
        this.db.exec(`INSERT INTO records (path, key, value) VALUES ('~zeros', hex(randomblob(8)), zeroblob(${size}))`);
      }
    } finally {
      this.db.exec("DELETE FROM records WHERE path = '~zeros'");
    }
  }

  private pragma(name: string): number {
    return pragma(this.db, `${this.schema}.${name}`);
  }

  private set(setting: string): void {
    this.db.exec(`PRAGMA ${this.schema}.${setting}`);
  }
}
