import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve, sep } from "node:path";
import { checkSettings, formatProblem, type Problem } from "../protocol/settings/problems.js";
import { didYouMean } from "../protocol/settings/suggest.js";
import { displayPath } from "./document.js";
import { type Config, Manifest } from "./schema.js";

/** The location of a plugin's code. Locating a plugin reads manifests, and never runs its code. */
export interface Located {
  file: string;
  root?: string;
  manifest?: Manifest;
}

export type Discovered = Required<Located> & { isPackage?: boolean };

interface PackageJson {
  name?: string;
  version?: string;
  description?: string;
  exports?: unknown;
  conclave?: string | object;
  dependencies?: object;
  devDependencies?: object;
  optionalDependencies?: object;
}

/** The plugins in the configured folders and among the project's installed packages, by name. */
export function discover(dir: string, where: Config["discover"], problems: Problem[]): Map<string, Discovered> {
  const found = new Map<string, Discovered>();
  const attempt = (path: Problem["path"], action: () => void) => {
    try {
      action();
    } catch (error) {
      problems.push({ path, message: (error as Error).message });
    }
  };
  const add = (plugin: Discovered | undefined) => {
    if (!plugin) return;
    const { name } = plugin.manifest;
    const other = found.get(name);
    if (other && other.root !== plugin.root) {
      throw new Error(`the name "${name}" is taken by both ${displayPath(other.root)} and ${displayPath(plugin.root)}`);
    }
    found.set(name, plugin);
  };

  where.folders.forEach((folder, i) => {
    const path = ["discover", "folders", i];
    attempt(path, () => {
      const parent = resolve(dir, folder);
      if (!existsSync(parent)) throw new Error(`there is no folder ${displayPath(parent)}`);
      for (const child of readdirSync(parent).sort()) attempt(path, () => add(fromManifest(join(parent, child))));
    });
  });
  if (where.packages) {
    attempt(["discover"], () => {
      for (const root of installedPackages(dir)) attempt(["discover"], () => add(fromPackage(root)));
    });
  }
  return found;
}

export function isPath(use: string): boolean {
  return /^(\.{1,2}([\\/]|$)|[\\/]|[a-z]:[\\/])/i.test(use);
}

/** The code behind `use: ./path`: a module, or a folder with a manifest or a package.json. */
export function locatePath(use: string, dir: string): Located {
  const path = resolve(dir, use);
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return fromManifest(path) ?? fromPackage(path) ?? mainOf(path);
  if (stats) return { file: realpathSync(path) };
  const siblings = existsSync(dirname(path)) ? readdirSync(dirname(path)) : [];
  throw new Error(`there is no file ${displayPath(path)}${didYouMean(path.slice(dirname(path).length + 1), siblings)}`);
}

/** The code behind `use: package` or `use: package/subpath`, if that package is installed. */
export function locatePackage(use: string, dir: string): Located | undefined {
  const name = use.split("/", use.startsWith("@") ? 2 : 1).join("/");
  const root = packageRoot(name, dir);
  if (!root) return undefined;
  if (name === use) return fromPackage(root) ?? mainOf(root);
  return { file: createRequire(join(dir, "_")).resolve(use), root };
}

function* ancestors(dir: string): Generator<string> {
  for (let at = dir, below = ""; at !== below; below = at, at = dirname(at)) yield at;
}

function packageRoot(name: string, dir: string): string | undefined {
  for (const at of ancestors(dir)) {
    const root = join(at, "node_modules", name);
    if (existsSync(join(root, "package.json"))) return realpathSync(root);
  }
  return undefined;
}

/** Only the project's own dependencies count: a package that one of them pulled in was not chosen by anybody. */
function installedPackages(dir: string): string[] {
  const project = [...ancestors(dir)].find((at) => existsSync(join(at, "package.json")));
  const json = project ? readJson<PackageJson>(join(project, "package.json")) : undefined;
  const names = Object.keys({ ...json?.dependencies, ...json?.devDependencies, ...json?.optionalDependencies });
  return names.flatMap((name) => packageRoot(name, dir) ?? []);
}

function fromManifest(folder: string): Discovered | undefined {
  const file = join(folder, "manifest.json");
  return existsSync(file) ? describe(file, readJson(file)) : undefined;
}

function fromPackage(root: string): Discovered | undefined {
  const file = join(root, "package.json");
  const { name, version, description, conclave } = existsSync(file) ? readJson<PackageJson>(file) : ({} as PackageJson);
  if (!conclave) return undefined;
  const declared = { name, version, description, ...(typeof conclave === "string" ? { entry: conclave } : conclave) };
  return { ...describe(file, declared), isPackage: true };
}

function describe(source: string, declared: unknown): Discovered {
  const { value: manifest, problems } = checkSettings(Manifest, declared);
  if (!manifest) throw new Error(`${displayPath(source)}: ${problems.map(formatProblem).join("; ")}`);
  const root = realpathSync(dirname(source));
  const entry = resolve(root, manifest.entry);
  if (!existsSync(entry)) throw new Error(`${displayPath(source)}: entry: there is no file ${displayPath(entry)}`);
  const file = realpathSync(entry);
  if (!file.startsWith(root + sep))
    throw new Error(`${displayPath(source)}: entry: must be inside the plugin's folder`);
  return { file, root, manifest };
}

/** The main module of a package that declares no `conclave` entry. `require.resolve` misses import-only exports. */
function mainOf(folder: string): Located {
  const root = realpathSync(folder);
  const json = join(root, "package.json");
  let target = existsSync(json) ? readJson<PackageJson>(json).exports : undefined;
  while (target && typeof target === "object") {
    const conditions = target as Record<string, unknown>;
    target = conditions["."] ?? conditions.node ?? conditions.import ?? conditions.default ?? conditions.require;
  }
  const candidates = typeof target === "string" ? [target] : ["./", "./index.ts", "./index.mjs"];
  for (const candidate of candidates) {
    try {
      return { file: createRequire(json).resolve(candidate), root };
    } catch {}
  }
  throw new Error(`${displayPath(root)} has no manifest.json, main module or index file`);
}

function readJson<T>(file: string): T {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file))) as T;
  } catch (error) {
    throw new Error(`${displayPath(file)}: ${(error as Error).message}`);
  }
}
