import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync, statfsSync, statSync, truncateSync } from "node:fs";
import { unless } from "../../protocol/util/home.js";

/** SQLite reports a quota, or a failure to grow its shared memory file, as an I/O error. */
export function isDiskFull(error: unknown): boolean {
  return /disk is full|disk I\/O error|ENOSPC|EDQUOT/.test((error as Error).message);
}

/** The size past which this process may not grow a file, as `ulimit -f` sets it. Only Linux reports this limit. */
export function maxFileSize(): number {
  const limits = unless(["ENOENT", "EACCES"], () => readFileSync("/proc/self/limits", "utf8"));
  return Number(limits?.match(/^Max file size +(\d+)/m)?.[1] ?? Infinity);
}

export function sizeOf(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}

export function freeBytes(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/**
 * A file that reserves disk space. Deleting a record is itself a write, so on a full disk this space is released first.
 */
export class Reserve {
  constructor(private readonly file: string) {}

  /**
   * Grows the file to at least this size, and returns whether there was room. The bytes are random, as some disks
   * compress.
   */
  fill(size: number): boolean {
    const missing = size - sizeOf(this.file);
    if (missing <= 0) return true;
    unless(["ENOSPC", "EDQUOT", "EFBIG"], () => appendFileSync(this.file, randomBytes(missing), { mode: 0o600 }));
    return sizeOf(this.file) >= size;
  }

  shrink(size: number): void {
    if (sizeOf(this.file) > size) truncateSync(this.file, size);
  }
}

/** Removes cleared records from the disk a little later, so that many clears share the cost. */
export class DelayedErasure {
  private timer?: NodeJS.Timeout;

  constructor(private readonly erase: () => void) {}

  schedule(delay: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      try {
        this.erase();
      } catch {
        // No caller is waiting for this error. A lasting fault also fails the next write.
        this.schedule(delay);
      }
    }, delay).unref();
  }

  /** Returns whether an erasure was pending. */
  cancel(): boolean {
    const due = this.timer !== undefined;
    clearTimeout(this.timer);
    this.timer = undefined;
    return due;
  }
}
