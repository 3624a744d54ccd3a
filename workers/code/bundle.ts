import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { resolve as resolveImport } from "import-meta-resolve";
import type { Placement } from "../../protocol/plugin/placement.js";
import { type Compiled, compile } from "./compile.js";
import type { Credentials } from "./credentials.js";
import { Packages } from "./packages.js";
import { isWithin, realPath, withoutHidden, withRealPaths } from "./paths.js";
import { CONTRACT, type Link, type Module, type Program } from "./program.js";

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

export type Source = Pick<Placement, "file" | "root" | "dir" | "private" | "isolation"> & {
  permissions: { read: string[]; spawn: boolean };
};

const CODE = /\.[cm]?[jt]s$/;
const OWN_SPECIFIER = /^(\.\.?(\/|$)|\/|#|file:)/;
const SCHEMAS = "conclave-agents/schemas";
const HERE = fileURLToPath(import.meta.url);

/** Collects plugins' code by following their imports. It keeps the last compiled version of each file. */
export class Bundler {
  private readonly compiled = new Map<string, { text: string; result: Promise<Compiled> }>();

  constructor(private readonly credentials: Credentials) {}

  async bundle(source: Source): Promise<Bundle> {
    const walk = new Walk(source, this.credentials, (file, text) => {
      let known = this.compiled.get(file);
      if (known?.text !== text) {
        known = { text, result: compile(file, text) };
        this.compiled.set(file, known);
      }
      return known.result;
    });
    return walk.run();
  }
}

class Walk {
  private readonly modules: Record<string, Module> = {};
  private readonly visited = new Map<string, Link>();
  private readonly hash = createHash("sha256");
  private readonly entry: string;
  private readonly home: string;
  private readonly secrets: string[];
  private readonly packages: Packages;
  /** The plugin's package, data and all, unless that is the very project whose config and data lie in it. */
  private readonly ownFolders: string[];
  private readonly granted: string[];

  constructor(
    private readonly source: Source,
    private readonly credentials: Credentials,
    private readonly compile: (file: string, text: string) => Promise<Compiled>,
  ) {
    this.entry = realPath(source.file);
    this.home = source.root ? realPath(source.root) : dirname(this.entry);
    this.secrets = withRealPaths(source.private);
    const project = [...this.secrets, realPath(source.dir)];
    this.packages = new Packages(project);
    this.ownFolders = source.root && !project.some((path) => isWithin(path, this.home)) ? withoutHidden(this.home) : [];
    this.granted = withRealPaths(source.permissions.read);
  }

  async run(): Promise<Bundle> {
    const entry = await this.visit(this.entry);
    const { folders, links } = this.packages;
    const readable = [...this.ownFolders, ...folders.keys()];
    const readsFiles = this.isConfined && this.source.isolation === "process";
    return {
      program: { entry, modules: this.modules },
      hash: this.hash.update(JSON.stringify([...folders])).digest("hex"),
      files: [...this.visited.keys()].filter((file) => file === this.entry || !this.isInPackage(file)),
      folders: readsFiles ? readable.flatMap((path) => this.credentials.exclude(path)) : readable,
      links,
    };
  }

  /** A fault becomes a link that throws when it is followed, since a lazy import may never be. */
  private async visit(file: string): Promise<Link> {
    const known = this.visited.get(file);
    if (known) return known;
    let link: Link = { file };
    this.visited.set(file, link);
    try {
      if (!isFile(file)) throw new Error("there is no such file");
      const text = readFileSync(file, "utf8");
      if (this.needsGrant(file) && this.credentials.areIn(file, text)) {
        link = { error: `may not import ${file}`, denial: { grant: "read", resource: file, isCredential: true } };
        this.visited.set(file, link);
        return link;
      }
      this.hash.update(JSON.stringify([file, text]));
      const { lazy, ...compiled } = await this.compile(file, text);
      const links: Module["links"] = {};
      this.modules[file] = { ...compiled, url: pathToFileURL(file).href, folder: dirname(file), links };
      for (const specifier of new Set([...compiled.imports.map((each) => each.specifier), ...lazy])) {
        links[specifier] = await this.link(specifier, file, compiled.format).catch(({ message }: Error) => ({
          error: `cannot import "${specifier}" from ${file}: ${message}`,
        }));
      }
    } catch (error) {
      link = { error: `${file}: ${(error as Error).message}` };
      this.visited.set(file, link);
    }
    return link;
  }

  private async link(specifier: string, from: string, format: Module["format"]): Promise<Link> {
    const { isolation } = this.source;
    if (specifier === "conclave-agents" && isolation === "inline") return { external: import.meta.resolve(specifier) };
    if (specifier === "conclave-agents" || specifier === CONTRACT) return { external: CONTRACT };
    if (specifier === SCHEMAS) {
      this.packages.add("zod", dirname(HERE));
      return {
        external:
          isolation === "wasm" ? specifier : new URL("../../protocol/settings/schemas.js", import.meta.url).href,
      };
    }
    if (isBuiltin(specifier) || /^(node|data):/.test(specifier)) return { external: specifier };

    const isOwn = OWN_SPECIFIER.test(specifier);
    const isMissing = !isOwn && !this.packages.add(specifier, dirname(from));
    const borrows = isMissing && /^zod(\/|$)/.test(specifier) && this.packages.add(specifier, dirname(HERE));
    const file = realPath(locate(specifier, borrows ? HERE : from, format));
    if (isWithin(file, this.home) && !isFile(file)) return this.visit(file);
    if (!this.mayImport(file)) return { error: `may not import ${file}`, denial: { grant: "read", resource: file } };

    // Node loads packages itself. QuickJS has no files, so there they travel with the plugin.
    const isText = CODE.test(file) || file.endsWith(".json");
    const isNative = isolation !== "wasm" && (!isText || (!isOwn && !/\.[cm]?ts$/.test(file)));
    return isNative ? { external: pathToFileURL(file).href } : this.visit(file);
  }

  /** In a sandbox an import reaches what the plugin may read anyway, and the code in its own folder. */
  private mayImport(file: string): boolean {
    if (!this.needsGrant(file)) return true;
    const lies = (folder: string) => isWithin(file, folder);
    if (this.ownFolders.some(lies) || this.isInPackage(file)) return true;
    return (
      CODE.test(file) && lies(this.home) && !file.includes(`${sep}.`, this.home.length) && !this.secrets.some(lies)
    );
  }

  private get isConfined(): boolean {
    const { isolation, permissions } = this.source;
    return isolation !== "inline" && isolation !== "thread" && !permissions.spawn;
  }

  /** Whether the config has not given the plugin this file, by `use` or by `read`. */
  private needsGrant(file: string): boolean {
    return this.isConfined && file !== this.entry && !this.granted.some((path) => isWithin(file, path));
  }

  private isInPackage(file: string): boolean {
    return [...this.packages.folders.keys()].some((folder) => isWithin(file, folder));
  }
}

/** Node's rules for packages; for a path also TypeScript's, where `./x` and `./x.js` may both mean `./x.ts`. */
function locate(specifier: string, from: string, format: Module["format"]): string {
  const parent = pathToFileURL(from);
  if (!OWN_SPECIFIER.test(specifier) || specifier.startsWith("#")) {
    if (format === "cjs") return createRequire(parent).resolve(specifier);
    return fileURLToPath(resolveImport(specifier, parent.href));
  }
  const path = fileURLToPath(new URL(specifier, parent));
  const guesses = [path, path.replace(/js$/, "ts"), `${path}.ts`, `${path}.js`, `${path}.json`];
  return guesses.find(isFile) ?? [join(path, "index.ts"), join(path, "index.js")].find(isFile) ?? path;
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
}
