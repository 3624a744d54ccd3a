import { dirname, sep } from "node:path";
import type { Placement } from "../../protocol/plugin/placement.js";
import type { Credentials } from "./credentials.js";
import { Packages } from "./packages.js";
import { isWithin, realPath, withoutHidden, withRealPaths } from "./paths.js";
import type { Fault } from "./program.js";

export type Source = Pick<Placement, "file" | "root" | "dir" | "lib" | "private" | "isolation"> & {
  permissions: { read: string[]; spawn: boolean };
};

export const CODE = /\.([cm]?[jt]s|[jt]sx)$/;

/** Decides which files one plugin may import. The host reads them for it, so no sandbox would stop a wrong one. */
export class ImportAccess {
  readonly entry: string;
  readonly packages: Packages;
  private readonly home: string;
  /** The folders whose code it may import: its own, and the config's `lib`. */
  private readonly codeFolders: string[];
  private readonly secrets: string[];
  private readonly project: string[];
  /** The plugin's package, data and all, unless that is the very project whose config and data lie in it. */
  private readonly ownFolders: string[];
  private readonly granted: string[];

  constructor(
    private readonly source: Source,
    private readonly credentials: Credentials,
  ) {
    this.entry = realPath(source.file);
    this.home = source.root ? realPath(source.root) : dirname(this.entry);
    this.codeFolders = [this.home, ...(source.lib ?? []).map(realPath)];
    this.secrets = withRealPaths(source.private);
    this.project = [...this.secrets, realPath(source.dir)];
    this.packages = new Packages(this.project);
    this.ownFolders = source.root && !this.holdsProject(this.home) ? withoutHidden(this.home) : [];
    this.granted = withRealPaths(source.permissions.read);
  }

  /** The folders that its packages, and its own package if it is one, need to read as they run. */
  readableFolders(): string[] {
    const readable = [...this.ownFolders, ...this.packages.folders.keys()];
    const readsFiles = this.isConfined && this.source.isolation === "process";
    return readsFiles ? readable.flatMap((path) => this.credentials.exclude(path)) : readable;
  }

  /** In a sandbox an import reaches what the plugin may read anyway, and the code in its own folder or in `lib`. */
  checkPath(file: string): Fault | undefined {
    if (!this.needsGrant(file)) return undefined;
    const lies = (folder: string) => isWithin(file, folder);
    if (this.ownFolders.some(lies) || this.isInPackage(file)) return undefined;
    const isCode = CODE.test(file) && !this.secrets.some(lies);
    const isShown = (folder: string) =>
      lies(folder) &&
      !file.includes(`${sep}.`, folder.length) &&
      // JSON that lies with the config is the deployment's data, and no part of a plugin.
      (isCode || (file.endsWith(".json") && !this.holdsProject(folder) && !this.secrets.some(lies)));
    if (this.codeFolders.some(isShown)) return undefined;
    return { error: `may not import ${file}`, denial: { grant: "read", resource: file, isCode } };
  }

  checkText(file: string, text: string): Fault | undefined {
    if (!this.needsGrant(file) || !this.credentials.areIn(file, text)) return undefined;
    return { error: `may not import ${file}`, denial: { grant: "read", resource: file, isCredential: true } };
  }

  /** Whether the plugin may learn that there is no such file. */
  mayMiss(file: string): boolean {
    return this.codeFolders.some((folder) => isWithin(file, folder)) || !this.checkPath(file);
  }

  isInPackage(file: string): boolean {
    return [...this.packages.folders.keys()].some((folder) => isWithin(file, folder));
  }

  private get isConfined(): boolean {
    const { isolation, permissions } = this.source;
    return isolation !== "inline" && isolation !== "thread" && !permissions.spawn;
  }

  /** Whether the config has not given the plugin this file, by `use` or by `read`. */
  private needsGrant(file: string): boolean {
    return this.isConfined && file !== this.entry && !this.granted.some((path) => isWithin(file, path));
  }

  private holdsProject(folder: string): boolean {
    return this.project.some((path) => isWithin(path, folder));
  }
}
