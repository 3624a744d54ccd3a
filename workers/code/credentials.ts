import { type Dirent, readFileSync, statSync } from "node:fs";
import { CREDENTIAL } from "../../protocol/util/credentials.js";
import { isInstalled, without } from "./paths.js";

const MODULE = /\.([cm]?[jt]s|json)$/;
/** A larger file that is not a module is data, such as a model's weights, and reading it would slow every start. */
const MAX_DATA = 2 ** 20;

/** Finds the project's files that hold a credential, which a confined plugin gets only through a `read` grant. */
export class Credentials {
  constructor(private readonly holdsSecret: (text: string) => boolean) {}

  /** What a package manager installed is its author's to give, and often holds sample keys. */
  areIn(file: string, text: string): boolean {
    return !isInstalled(file) && (this.holdsSecret(text) || text.search(CREDENTIAL) >= 0);
  }

  /** The fewest paths that cover `path` but for such files. Node follows computed imports itself, into all it may read. */
  exclude(path: string): string[] {
    if (!statSync(path).isDirectory()) return this.areInFile(path) ? [] : [path];
    // Git's objects are many, and are compressed copies of the files.
    const isLeftOut = (entry: Dirent, file: string) =>
      entry.name === ".git" || (entry.isFile() && this.areInFile(file));
    return without(path, isLeftOut);
  }

  private areInFile(file: string): boolean {
    try {
      const stats = statSync(file);
      const isScanned = stats.isFile() && (MODULE.test(file) || stats.size <= MAX_DATA);
      return isScanned && this.areIn(file, readFileSync(file, "utf8"));
    } catch {
      return true; // A file that cannot be checked is not shown.
    }
  }
}
