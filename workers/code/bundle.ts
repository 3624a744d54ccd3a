import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ImportAccess, type Source } from "./access.js";
import { Build } from "./build.js";
import type { Credentials } from "./credentials.js";
import { Esbuild } from "./esbuild.js";
import type { Program } from "./program.js";
import { rememberSourceMap } from "./stacks.js";

export interface Bundle {
  program: Program;
  /** Changes when the plugin's own files or the versions of its packages do. */
  hash: string;
  /** Its own files, and those that it imports in vain. */
  files: string[];
  /** The folders that its packages, and its own package if it is one, need to read as they run. */
  folders: string[];
  links: Map<string, string>;
}

type Shared = { hasBegun: boolean; bundle: Promise<Bundle> };

/** Compiles plugins. Names that load together from the same file, with the same grants, share one build. */
export class Bundler {
  private readonly building = new Map<string, Shared>();
  private readonly esbuild = new Esbuild();

  constructor(private readonly credentials: Credentials) {}

  bundle(source: Source): Promise<Bundle> {
    const { file, root, dir, lib, isolation, permissions } = source;
    const key = JSON.stringify([file, root, dir, lib, isolation, permissions.read, permissions.spawn]);
    const latest = this.building.get(key);
    if (latest && !latest.hasBegun) return latest.bundle;
    // A build that has begun may have read a file before its last edit, and a reload that joined it would miss that.
    const begin = () => {
      next.hasBegun = true;
      return this.build(source).finally(() => this.building.get(key) === next && this.building.delete(key));
    };
    const next: Shared = { hasBegun: false, bundle: Promise.allSettled([latest?.bundle, nextTurn()]).then(begin) };
    this.building.set(key, next);
    return next.bundle;
  }

  close(): Promise<void> {
    return this.esbuild.close();
  }

  private async build(source: Source): Promise<Bundle> {
    const access = new ImportAccess(source, this.credentials);
    const build = new Build(this.esbuild, access, source.isolation);
    const program = await build.run();
    rememberSourceMap(program);
    // esbuild finds files in no fixed order.
    const files = [...new Set([access.entry, ...[...build.texts.keys()].sort()])];
    const inputs = [program.name, files.map((file) => build.texts.get(file)), [...access.packages.folders].sort()];
    return {
      program,
      hash: createHash("sha256").update(JSON.stringify(inputs)).digest("hex"),
      files: files.filter((file) => file === access.entry || !access.isInPackage(file)),
      folders: access.readableFolders(),
      links: access.packages.links,
    };
  }
}
