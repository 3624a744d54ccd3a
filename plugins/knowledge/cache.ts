import { createHash, randomUUID } from "node:crypto";
import { readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import type { Context } from "../../protocol/plugin/context.js";
import { HOME, makePrivateFolder } from "../../protocol/util/home.js";
import type { Document } from "./documents.js";

/** Raise this with any change to how files are split, to their terms or to `Indexed`. */
const FORMAT = 1;

/** One file, ready to search. `signature` tells which model made its vectors. */
export type Indexed = { stamp: string; documents: Document[]; problems: string[]; signature?: Float32Array };

const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** Keeps what was made of each file between starts. The cache is never a reason to fail. */
export class FileCache {
  readonly #folder: string;
  #hasWarned = false;

  constructor(
    private readonly ctx: Pick<Context, "dir" | "name" | "log">,
    location: string,
  ) {
    this.#folder = join(ctx.dir, HOME, `knowledge-${digest(`${ctx.name}\n${location}`).slice(0, 16)}`);
  }

  read(source: string): Promise<Indexed | undefined> {
    return readFile(join(this.#folder, nameOf(source)))
      .then(deserialize)
      .catch(() => undefined);
  }

  async write(source: string, indexed: Indexed): Promise<void> {
    const partial = join(this.#folder, randomUUID());
    try {
      makePrivateFolder(this.#folder);
      await writeFile(partial, serialize(indexed));
      await rename(partial, join(this.#folder, nameOf(source)));
    } catch (error) {
      if (!this.#hasWarned) this.ctx.log.warn(`cannot cache the index: ${(error as Error).message}`);
      this.#hasWarned = true;
    }
  }

  /** Deletes what was kept of files that are gone. */
  async keepOnly(sources: string[]): Promise<void> {
    const wanted = new Set(sources.map(nameOf));
    const names = await readdir(this.#folder).catch(() => []);
    const stale = names.filter((name) => name.endsWith(".index") && !wanted.has(name));
    await Promise.allSettled(stale.map((name) => rm(join(this.#folder, name))));
  }
}

function nameOf(source: string): string {
  return `${digest(source)}.v${FORMAT}.index`;
}
