import { randomUUID } from "node:crypto";
import {
  closeSync,
  constants,
  fstatSync,
  fsyncSync,
  linkSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { unless } from "../../protocol/util/home.js";

/** Matches the file name of a log, or of a draft of one. */
const NAME = /^store-(\d+)\.jsonl(\..+\.draft)?$/;
const CHUNK = 2 ** 20;

const fileOf = (folder: string, generation: number): string => join(folder, `store-${generation}.jsonl`);

function filesIn(folder: string): { name: string; generation: number; isDraft: boolean }[] {
  return readdirSync(folder).flatMap((name) => {
    const match = NAME.exec(name);
    return match ? [{ name, generation: Number(match[1]), isDraft: match[2] !== undefined }] : [];
  });
}

function newestIn(folder: string): number {
  return Math.max(0, ...filesIn(folder).map(({ generation, isDraft }) => (isDraft ? 0 : generation)));
}

/** Creates a generation with these lines, atomically. If another process creates it first, that file is kept. */
function publish(folder: string, generation: number, lines: Iterable<object>): void {
  const draft = `${fileOf(folder, generation)}.${randomUUID()}.draft`;
  const fd = openSync(draft, "wx", 0o600);
  try {
    let text = "";
    for (const line of lines) {
      text += `${JSON.stringify(line)}\n`;
      if (text.length < CHUNK) continue;
      writeFileSync(fd, text);
      text = "";
    }
    writeFileSync(fd, text);
    fsyncSync(fd);
    unless(["EEXIST", "ENOENT"], () => linkSync(draft, fileOf(folder, generation)));
  } finally {
    closeSync(fd);
    rmSync(draft, { force: true });
  }
}

/** One generation of a file of JSON lines, which any number of processes append to and read in the same order. */
export class Log<Line extends object> {
  /** How many bytes have been read. */
  offset = 0;

  private constructor(
    private readonly fd: number,
    readonly generation: number,
  ) {}

  /** Opens the newest generation and removes the others. If none is newer than `after`, `first` starts one. */
  static open<Line extends object>(folder: string, after: number, first: Iterable<Line>): Log<Line> {
    if (newestIn(folder) <= after) publish(folder, after + 1, first);
    for (;;) {
      const newest = newestIn(folder);
      const fd = unless(["ENOENT"], () => openSync(fileOf(folder, newest), constants.O_RDWR | constants.O_APPEND));
      // A slow process can publish a generation again after it was replaced, so look once more.
      if (newestIn(folder) !== newest) {
        if (fd !== undefined) closeSync(fd);
        continue;
      }
      if (fd === undefined) throw new Error(`${fileOf(folder, newest)} is missing`);
      for (const { name, generation, isDraft } of filesIn(folder)) {
        if (generation < newest || (isDraft && generation === newest)) rmSync(join(folder, name), { force: true });
      }
      return new Log(fd, newest);
    }
  }

  /**
   * Appends with one system call, so that lines never mix. The leading newline ends a line that a killed writer left
   * unfinished.
   */
  append(line: Line, maxSize = Infinity): void {
    const bytes = Buffer.from(`\n${JSON.stringify(line)}\n`);
    if (this.offset + bytes.length > maxSize || writeSync(this.fd, bytes) < bytes.length)
      throw new Error("the disk is full");
  }

  /** The whole lines not yet read. */
  *unread(): Generator<Line> {
    const { size } = fstatSync(this.fd);
    for (let length = CHUNK; this.offset < size; ) {
      const buffer = Buffer.allocUnsafe(Math.min(length, size - this.offset));
      const bytes = buffer.subarray(0, readSync(this.fd, buffer, 0, buffer.length, this.offset));
      let start = 0;
      for (let end = bytes.indexOf("\n"); end >= 0; start = end + 1, end = bytes.indexOf("\n", start)) {
        this.offset += end + 1 - start;
        const line = end > start && parseWhole<Line>(bytes.toString("utf8", start, end));
        if (line) yield line;
      }
      if (start > 0) continue;
      if (bytes.length < length) return;
      length *= 4;
    }
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** A truncated line can be ignored, since its write was never acknowledged. */
function parseWhole<Line>(text: string): Line | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
