import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin, realPath } from "./paths.js";

type Manifest = Partial<Record<"dependencies" | "optionalDependencies" | "peerDependencies", object>> & {
  version?: string;
};

const PACKAGE_NAME = /^(?:@[\w~-][\w.~-]*\/)?[\w~-][\w.~-]*(?=\/|$)/;

/** The installed packages that a plugin imports, with all that they depend on. */
export class Packages {
  /** Versions by real folder. */
  readonly folders = new Map<string, string | undefined>();
  /** Real folders by the symbolic link through which Node finds them. */
  readonly links = new Map<string, string>();

  /** A package that holds one of the `secrets`, such as a link to the project itself, is never added. */
  constructor(private readonly secrets: string[]) {}

  /** Adds the package that `specifier` names for code in the folder `from`. Says whether it is installed. */
  add(specifier: string, from: string): boolean {
    const name = PACKAGE_NAME.exec(specifier)?.[0];
    const found = name && locate(name, from);
    if (!found) return false;
    const folder = realPath(found);
    if (this.secrets.some((secret) => isWithin(secret, folder))) return true;
    if (folder !== found) this.links.set(found, folder);
    if (this.folders.has(folder)) return true;

    const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8")) as Manifest;
    this.folders.set(folder, manifest.version);
    const needs = { ...manifest.dependencies, ...manifest.optionalDependencies, ...manifest.peerDependencies };
    for (const dependency of Object.keys(needs)) this.add(dependency, folder);
    return true;
  }
}

function locate(name: string, from: string): string | undefined {
  const folder = join(from, "node_modules", name);
  if (existsSync(join(folder, "package.json"))) return folder;
  return dirname(from) === from ? undefined : locate(name, dirname(from));
}
