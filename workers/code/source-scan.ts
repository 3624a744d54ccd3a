import { hash } from "node:crypto";
import { readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { basename, dirname, extname, join, relative, resolve } from "node:path";
import type { SourceHashes } from "../../protocol/plugin/waits.js";
import { ANY, languageOf, Names, stemOf } from "./names.js";
import { isInstalled, isWithin, realPath } from "./paths.js";
import { type ProgramSetup, SourceArea } from "./source-area.js";

/** A build's settings often put these folders on the search path, so no code names them. */
const SEARCHED = /^(src|lib|packages)$/;
/** The files that a folder's name loads. */
const FOLDER_ENTRY = /^(__init__|__main__|index|main|init|mod)\.\w+$|(?<!_test)\.go$/;
/** These commands can run a folder, or a script that a manifest names. To other commands a folder is data. */
const RUNNER = /^(python[\d.]*|uv|poetry|pdm|node|npm|pnpm|yarn|bun|deno|tsx|go|java)$/;
const MANIFESTS = ["package.json", "deno.json", "pyproject.toml"];
/** A larger folder with no code in it holds data, and listing it after each change would be slow. */
const MAX_WATCHED_ENTRIES = 1000;
/** A scan of more paths than this takes long to check, so a check that may lag is made once in this many milliseconds. */
const LARGE = { paths: 100, interval: 1000 };

/**
 * Finds the source files that a program may load, in any language, by following the names in its code. It lists only the
 * folders that those names lead to, so its cost does not grow with the rest of the project.
 */
export class SourceScan {
  readonly hashes: SourceHashes;
  private readonly area: SourceArea;
  /** Each file's name and the hash of its content. The hashes cover no paths, since a project may move. */
  private readonly found = new Map<string, string>();
  private readonly codeFolders = new Set<string>();
  private readonly listings = new Map<string, string[]>();
  private readonly realFolders = new Set<string>();
  private readonly stamps = new Map<string, string>();
  private checkedAt = -Infinity;
  private readonly inCode = new Names();
  /** The names in the code and on the command line. */
  private readonly anywhere = new Names();

  /** `shared` has the folders that other plugins use too. */
  constructor(
    private readonly setup: ProgramSetup,
    shared: Set<string>,
  ) {
    this.area = new SourceArea(setup);
    this.readCommandLine();
    this.follow((folder, name) => this.isNamed(folder, name));
    const named = this.digest();
    const sharedNames = [...this.listings.keys()].filter((folder) => shared.has(folder) && folder !== setup.dir);
    // Code may work out a name as it runs, so all of a folder counts unless other plugins' files or outputs may be in it.
    const isOwn = (folder: string) =>
      !shared.has(folder) && !isWithin(setup.dir, folder) && !this.area.isWritable(folder);
    const isUsed = (folder: string, name: string) =>
      this.codeFolders.has(folder) || this.inCode.has(basename(folder), languageOf(name));
    this.follow((folder, name) => this.isNamed(folder, name) || (isUsed(folder, name) && isOwn(folder)));
    // A plugin that starts or stops sharing a folder changes this key, and then only the named files are compared.
    const key = ["folders", ...sharedNames.map((folder) => basename(folder)).sort()].join(" ");
    this.hashes = { named, [key]: this.digest() };
    for (const [folder, names] of this.listings) {
      if (names.length > MAX_WATCHED_ENTRIES && !names.some(languageOf)) this.stamps.delete(folder);
    }
  }

  get files(): string[] {
    return [...this.found.keys()];
  }

  /** Whether a new scan would find the same. It reads no file, and lists only the folders that have been touched. */
  isCurrent(mayLag = false): boolean {
    const isRecent = performance.now() - this.checkedAt < LARGE.interval;
    if (mayLag && isRecent && this.stamps.size > LARGE.paths) return true;
    const relevant = (names: string[]) => names.filter((name) => languageOf(name) || this.leadsOn(name)).join("/");
    for (const [path, stamp] of this.stamps) {
      const now = stampOf(path);
      if (now === stamp) continue;
      const listed = this.listings.get(path);
      if (!listed || relevant(listed) !== relevant(namesIn(path))) return false;
      this.stamps.set(path, now);
    }
    this.checkedAt = performance.now();
    return true;
  }

  private readCommandLine(): void {
    const { dir, scripts, options } = this.setup;
    const cwd = resolve(dir, options.cwd ?? ".");
    const isRunner = !scripts.some(languageOf) && RUNNER.test(basename(options.command));
    const folders = [cwd];
    for (const word of options.args ?? []) {
      const stats = statOf(resolve(cwd, word));
      if (stats && !(isRunner && stats.isDirectory())) continue;
      if (stats) folders.push(resolve(cwd, word));
      this.anywhere.add(word === "." ? "__main__ index main.go" : word, ANY);
    }
    for (const value of Object.values(options.env ?? {})) this.anywhere.add(value, ANY);
    for (const file of isRunner ? folders.flatMap((folder) => MANIFESTS.map((name) => join(folder, name))) : []) {
      if (this.area.has(file)) this.anywhere.add(this.read(file).toString(), ANY);
    }
    // A script that is a link loads the files beside its target.
    const own = scripts.filter((script) => !isInstalled(realPath(script)));
    const targets = own.map((script) => join(dir, relative(realPath(dir), realPath(script))));
    for (const script of own) this.take(script);
    for (const start of [...[...own, ...targets].map(dirname), ...folders, ...this.area.roots]) {
      // A grant may name a single file.
      if (statOf(start)?.isFile()) this.list(dirname(start));
      else for (let folder = start; this.area.has(folder) && this.list(folder); ) folder = dirname(folder);
    }
  }

  /** Takes files until no more of them count, since each may name others. */
  private follow(counts: (folder: string, name: string) => boolean): void {
    for (let before = -1; before !== this.found.size + this.listings.size; ) {
      before = this.found.size + this.listings.size;
      for (const [folder, names] of this.listings) {
        for (const name of names) {
          const [isSource, leadsOn] = [languageOf(name) && counts(folder, name), this.leadsOn(name)];
          const path = isSource || leadsOn ? join(folder, name) : undefined;
          if (!path || this.found.has(path) || this.listings.has(path) || !this.area.has(path)) continue;
          const stats = statOf(path);
          if (stats?.isDirectory() && leadsOn) this.list(path);
          else if (stats?.isFile() && (isSource || (!extname(name) && stats.mode & 0o111))) this.take(path);
        }
      }
    }
  }

  private isNamed(folder: string, name: string): boolean {
    const has = (word: string) => this.anywhere.has(word, languageOf(name));
    const isEntry = FOLDER_ENTRY.test(name) && folder !== this.setup.dir;
    return has(name) || has(stemOf(name)) || (isEntry && has(basename(folder)));
  }

  private leadsOn(name: string): boolean {
    return this.anywhere.has(name) || SEARCHED.test(name);
  }

  /** Says whether the folder is new. A link may lead back to one that has been listed. */
  private list(folder: string): boolean {
    const real = realPath(folder);
    if (this.realFolders.has(real)) return false;
    this.realFolders.add(real);
    this.stamps.set(folder, stampOf(folder));
    this.listings.set(folder, namesIn(folder));
    return true;
  }

  private take(file: string): void {
    const content = this.read(file);
    this.found.set(file, `${basename(file)} ${hash("sha256", content)}`);
    this.codeFolders.add(dirname(file));
    if (content.includes(0)) return;
    for (const names of [this.inCode, this.anywhere]) names.add(content.toString(), languageOf(file) ?? ANY);
  }

  private read(file: string): Buffer {
    this.stamps.set(file, stampOf(file));
    return ifThere(() => readFileSync(file)) ?? Buffer.alloc(0);
  }

  private digest(): string {
    return hash("sha256", [...this.found.values()].sort().join("\n"), "base64url").slice(0, 22);
  }
}

/** A word may be no path at all, and a file may be unreadable or go at any time. */
function ifThere<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const statOf = (path: string): Stats | undefined => ifThere(() => statSync(path, { throwIfNoEntry: false }));
const namesIn = (folder: string): string[] => ifThere(() => readdirSync(folder).sort()) ?? [];

/** Changes whenever the file is written, or the folder gains or loses an entry. */
export function stampOf(path: string): string {
  const stats = statOf(path);
  return stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "missing";
}
