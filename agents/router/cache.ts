import { createHash, randomUUID } from "node:crypto";
import { readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { crc32 } from "node:zlib";
import type { Context } from "../../protocol/plugin/context.js";
import { HOME, makePrivateFolder } from "../../protocol/util/home.js";

/** Raise this with any change to the features, the training or what is cached. */
const FORMAT = 5;

/** One router's files of one kind, beside the config. The cache is never a reason to fail. */
export class Cache<T> {
  private readonly folder: string;
  private readonly prefix: string;

  constructor(
    kind: string,
    private readonly ctx: Pick<Context, "dir" | "name" | "log">,
  ) {
    this.folder = join(ctx.dir, HOME);
    this.prefix = `${kind}-${digest(ctx.name).slice(0, 8)}-`;
  }

  async read(key: string): Promise<T | undefined> {
    try {
      const bytes = await readFile(this.fileOf(key));
      const body = bytes.subarray(4);
      return bytes.readUInt32BE() === crc32(body) ? deserialize(body) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Keeps the `kept` latest files, this one among them. */
  async write(key: string, value: T, kept: number): Promise<void> {
    const body = serialize(value);
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(body));
    const draft = `${this.fileOf(key)}.${randomUUID()}`;
    try {
      makePrivateFolder(this.folder);
      await writeFile(draft, [checksum, body], { mode: 0o600 });
      await rename(draft, this.fileOf(key));
      await this.prune(kept);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => {});
      this.ctx.log.warn(`cannot cache the classifier, so the next start trains it again: ${(error as Error).message}`);
    }
  }

  async prune(kept: number): Promise<void> {
    const files = [];
    for (const name of await readdir(this.folder).catch(() => [])) {
      // Another process may rename its draft at any moment.
      const stats = name.startsWith(this.prefix) && (await stat(join(this.folder, name)).catch(() => undefined));
      if (stats) files.push({ name, time: stats.mtimeMs });
    }
    files.sort((a, b) => b.time - a.time);
    for (const { name } of files.slice(kept)) await rm(join(this.folder, name), { force: true });
  }

  private fileOf(key: string): string {
    return join(this.folder, `${this.prefix}${key}.v${FORMAT}.model`);
  }
}

export function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}
