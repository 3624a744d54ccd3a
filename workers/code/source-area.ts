import { basename, dirname, relative, sep } from "node:path";
import type { Permissions } from "../../protocol/plugin/placement.js";
import type { SpawnOptions } from "../../protocol/plugin/program.js";
import { isWithin } from "./paths.js";

/** A program as its plugin starts it. */
export interface ProgramSetup {
  /** The config's folder. */
  dir: string;
  options: SpawnOptions;
  /** The files that its command line runs. */
  scripts: string[];
  permissions: Permissions;
}

const INSTALLED = /^(node_modules|(site|dist)-packages|\.?venv|vendor|__pycache__)$/;

/** The paths where a program's own code may lie: what it may read, without its outputs and its dependencies. */
export class SourceArea {
  readonly roots: string[];
  private readonly outputs: string[];

  constructor(private readonly setup: ProgramSetup) {
    const { dir, scripts, permissions } = setup;
    const holdsScript = (folder: string) => scripts.some((script) => isWithin(script, folder));
    // A project's code may lie beside the config's folder. A grant further away is for the system's files.
    const near = dirname(dirname(dir)) === dirname(dir) ? dir : dirname(dir);
    const granted = permissions.spawn ? [dir, ...scripts.map(dirname)] : [...permissions.read, ...permissions.write];
    this.roots = granted
      .map((path) => (isWithin(near, path) ? near : path))
      .filter((path) => isWithin(path, near) || holdsScript(path));
    this.outputs = permissions.write.filter((folder) => !holdsScript(folder));
  }

  has(path: string): boolean {
    const isIn = (folders: string[]) => folders.some((folder) => isWithin(path, folder));
    return isIn(this.roots) && !isIn(this.outputs) && !this.isLeftOut(path);
  }

  isWritable(path: string): boolean {
    return this.setup.permissions.write.some((folder) => isWithin(path, folder));
  }

  /** Hidden paths, such as `.conclave`, are left out unless a script lies in them. */
  private isLeftOut(path: string): boolean {
    const { dir, scripts } = this.setup;
    const names = relative(dir, path).split(sep);
    if (names.some((name) => INSTALLED.test(name))) return true;
    for (let inner = path; !isWithin(dir, inner) && inner !== dirname(inner); inner = dirname(inner)) {
      if (basename(inner).startsWith(".")) return !scripts.some((script) => isWithin(script, inner));
    }
    return false;
  }
}
