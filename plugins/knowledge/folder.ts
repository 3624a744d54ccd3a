import { readdir, realpath, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import { whyUnreadable } from "../../config/unreadable.js";
import type { SourceFile } from "./documents.js";

/** A file whose `stamp` is unchanged has not been written since. */
export type StampedFile = SourceFile & { stamp: string };

export type Listing = { files: StampedFile[]; problems: string[] };

/** What lies beside articles and is not one, so that leaving it out needs no warning. */
const ASSET = /^\.|^node_modules$|\.(png|jpe?g|gif|svg|webp|avif|ico|css|m?js|map|woff2?|ttf|mp[34]|webm)$/i;
const MAX_FILE_MB = 100;

export async function stamped(file: SourceFile): Promise<StampedFile> {
  const stats = await stat(file.path);
  if (!stats.isFile()) throw new Error("it is not a plain file");
  if (!file.columns && stats.size > MAX_FILE_MB * 2 ** 20) throw new Error(`it is over ${MAX_FILE_MB} MB`);
  return { ...file, stamp: JSON.stringify([stats.size, stats.mtimeMs, stats.ctimeMs, file.columns]) };
}

/** Lists the files below `dir`, by name. Their text reaches users, so a link may not lead out of the folder. */
export async function listFolder(dir: string): Promise<Listing> {
  const root = await realpath(dir);
  const { files, problems }: Listing = { files: [], problems: [] };
  const visit = async (prefix: string): Promise<void> => {
    const entries = await readdir(join(root, prefix), { withFileTypes: true });
    const visits = entries
      .filter(({ name }) => !ASSET.test(name))
      .map(async (entry) => {
        const source = prefix + entry.name;
        try {
          if (entry.isDirectory()) return await visit(`${source}/`);
          const path = entry.isSymbolicLink() ? await realpath(join(root, source)) : join(root, source);
          if (!path.startsWith(join(root, sep))) throw new Error("it links to a place outside the folder");
          files.push(await stamped({ path, source }));
        } catch (error) {
          problems.push(`${source}: ${whyUnreadable(error)}`);
        }
      });
    await Promise.all(visits);
  };
  await visit("");
  return { files: files.sort((a, b) => (a.source < b.source ? -1 : 1)), problems };
}
