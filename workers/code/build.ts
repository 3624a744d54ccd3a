import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, extname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { ImportKind, Loader, OnLoadResult, OnResolveArgs, OnResolveResult, PluginBuild } from "esbuild";
import type { Isolation } from "../../protocol/plugin/placement.js";
import { CODE, type ImportAccess } from "./access.js";
import { type CompileError, compile } from "./compile.js";
import type { Esbuild } from "./esbuild.js";
import { GENERATED, generate, mainModule, type Recipe, scopeModule } from "./generated.js";
import { isFile, realPath } from "./paths.js";
import type { Fault, Module, Program } from "./program.js";
import { type Resolution, Resolver, UNHOOKED } from "./resolve.js";
import { requiredBy, resolvedBy, SCOPE, withScope } from "./scope.js";

type Import = { importer: string; kind: ImportKind; to: Promise<Resolution> };

/** One plugin's way through esbuild. Every file that goes into the program passes `read`, which checks it. */
export class Build {
  /** The text of each file that the program holds, or would hold if it were there. */
  readonly texts = new Map<string, string | undefined>();
  private readonly resolver: Resolver;
  private readonly imports = new Map<string, Import>();
  private readonly faults = new Map<string, Fault>();
  /** The files that `import()` or `require` reaches, and the external modules that they import. */
  private readonly lazy = new Set<string>();
  private readonly preloaded = new Set<string>();

  constructor(
    private readonly esbuild: Esbuild,
    private readonly access: ImportAccess,
    isolation: Isolation,
  ) {
    this.resolver = new Resolver(access, isolation);
  }

  /** Most plugins take one pass. Another follows if a pass finds faulty files, or lazy ones that import packages. */
  async run(): Promise<Program> {
    const { entry } = this.access;
    this.read(entry);
    const main = mainModule(this.faults.get(entry) ?? entry, this.preloaded);
    const compiled = await compile(this.esbuild, main, entry, { name: "conclave", setup: (build) => this.hook(build) });
    if (await this.findLazyImports()) return this.run();
    if ("errors" in compiled) {
      this.noteErrors(compiled.errors);
      return this.run();
    }
    const { code, map } = compiled;
    // A bundle is strict or sloppy as a whole, so the entry file decides.
    const isSloppy = /\bmodule\.exports\b/.test(this.texts.get(entry) ?? "");
    const name = `conclave-program-${createHash("sha256").update(code).update(map).digest("hex").slice(0, 16)}`;
    return { name, code: isSloppy ? code : code.replace("{", '{"use strict";'), map };
  }

  private hook(build: PluginBuild): void {
    build.onResolve({ filter: /^/ }, (args) => this.link(build, args));
    build.onLoad({ filter: /^/, namespace: GENERATED }, ({ path }) => asScript(generate(JSON.parse(path))));
    build.onLoad({ filter: /^/, namespace: SCOPE }, ({ path }) => this.loadScope(build, JSON.parse(path)));
    build.onLoad({ filter: /^/, namespace: "file" }, ({ path }) => this.loadFile(realPath(path)));
  }

  private async link(build: PluginBuild, args: OnResolveArgs): Promise<OnResolveResult | undefined> {
    const { path: specifier, namespace, kind } = args;
    if (args.pluginData === UNHOOKED) return undefined;
    if (namespace !== "file" && namespace !== SCOPE) {
      const recipe = specifier.startsWith(`${GENERATED}:`) && specifier.slice(GENERATED.length + 1);
      return recipe ? { namespace: GENERATED, path: recipe } : undefined;
    }
    // A scope's name is in quotes, or esbuild would take its format from the file's extension.
    const importer: string = namespace === SCOPE ? JSON.parse(args.importer) : args.importer;
    if (specifier === SCOPE) return { namespace: SCOPE, path: JSON.stringify(importer) };

    const to = await this.resolve(build, specifier, importer, kind);
    if ("error" in to) return generated(["fail", this.atImport(to, specifier, importer)]);
    if ("external" in to) {
      if (kind === "require-call") return generated(["require", to.external]);
      return generated(["import", to.external, kind === "dynamic-import" || !this.lazy.has(importer)]);
    }
    this.read(to.file);
    const fault = this.faults.get(to.file);
    if (fault) return generated(["fail", fault]);
    // esbuild applies a tsconfig.json only to a file that it has found by itself.
    return specifier.startsWith("file:") || this.access.isInPackage(to.file) ? { path: to.file } : undefined;
  }

  private resolve(build: PluginBuild, specifier: string, importer: string, kind: ImportKind): Promise<Resolution> {
    const key = JSON.stringify([specifier, importer, kind]);
    let known = this.imports.get(key);
    if (!known) {
      const to = this.resolver.resolve(build, specifier, importer, kind).catch(({ message }) => ({ error: message }));
      known = { importer, kind, to };
      this.imports.set(key, known);
    }
    return known.to;
  }

  /** Says which line holds an import that leads nowhere. */
  private atImport({ missing, ...fault }: Fault & { missing?: string }, specifier: string, importer: string): Fault {
    if (missing) this.texts.set(missing, undefined);
    const lines = (this.texts.get(importer) ?? "").split("\n");
    const line = lines.findIndex((each) => each.includes(`"${specifier}"`) || each.includes(`'${specifier}'`)) + 1;
    return { ...fault, error: `${importer}:${line || 1}: cannot import "${specifier}": ${fault.error}` };
  }

  /** Reads a file once, so that what was checked is what is compiled. */
  private read(file: string): string | undefined {
    if (this.texts.has(file)) return this.texts.get(file);
    let text: string | undefined;
    let fault = this.access.checkPath(file);
    try {
      if (!fault && !isFile(file)) throw new Error("there is no such file");
      text = fault ? undefined : readFileSync(file, "utf8");
      fault ??= this.access.checkText(file, text as string);
    } catch (error) {
      fault = { error: `${file}: ${(error as Error).message}` };
    }
    if (fault) this.faults.set(file, fault);
    this.texts.set(file, fault ? undefined : text);
    return this.texts.get(file);
  }

  private async loadFile(file: string): Promise<OnLoadResult> {
    const text = this.read(file);
    if (text === undefined) return asScript(generate(["fail", this.faults.get(file) as Fault]));
    if (file.endsWith(".json")) return { contents: text, loader: "json" };
    const loader = (CODE.test(file) ? extname(file).replace(/^\.[cm]?/, "") : "js") as Loader;
    return { contents: await withScope(text), loader };
  }

  private async loadScope(build: PluginBuild, file: string): Promise<OnLoadResult> {
    const text = this.texts.get(file) ?? "";
    const required = requiredBy(text);
    const module: Module = { file, url: pathToFileURL(file).href, folder: dirname(file), resolved: {}, imported: {} };
    for (const specifier of required) {
      const to = await this.resolve(build, specifier, file, "require-call");
      if ("file" in to) module.resolved[specifier] = to.file;
      else if ("external" in to && to.external.startsWith("file:"))
        module.resolved[specifier] = fileURLToPath(to.external);
    }
    for (const specifier of resolvedBy(text)) {
      const to = await this.resolve(build, specifier, file, "import-statement");
      if ("external" in to) module.imported[specifier] = to.external;
    }
    return { ...asScript(scopeModule(module, required)), resolveDir: module.folder };
  }

  /**
   * A lazy file cannot wait for its packages: `require` forbids that, and in a cycle of imports esbuild's code would
   * wait for ever. The main module loads them instead. Says whether there are new ones.
   */
  private async findLazyImports(): Promise<boolean> {
    const imports = await Promise.all([...this.imports.values()].map(async (each) => ({ ...each, to: await each.to })));
    const statements = new Map<string, Resolution[]>();
    const lazy = new Set<string>();
    for (const { importer, kind, to } of imports) {
      if (kind === "import-statement") statements.set(importer, [...(statements.get(importer) ?? []), to]);
      else if ("file" in to) lazy.add(to.file);
    }
    let hasNew = false;
    // The loop also visits the files that it adds.
    for (const file of lazy) {
      for (const to of statements.get(file) ?? []) {
        if ("file" in to) lazy.add(to.file);
        else if ("external" in to) {
          hasNew ||= !this.lazy.has(file);
          this.lazy.add(file);
          this.preloaded.add(to.external);
        }
      }
    }
    return hasNew;
  }

  /** A file that does not compile is replaced by its error. Throws if that would change nothing. */
  private noteErrors(errors: CompileError[]): void {
    const before = this.faults.size;
    for (const { file, line, text } of errors) {
      const isNew = this.texts.has(file) && !this.faults.has(file);
      if (isNew) this.faults.set(file, { error: `${file}:${line}: ${text}` });
    }
    if (this.faults.size > before) return;
    // The plugin chooses what its tsconfig.json extends, so esbuild's message could quote any file.
    const [{ file, line, text }] = errors as [CompileError];
    throw new Error(`${file}:${line}: ${this.texts.has(file) ? text : "it is not valid"}`);
  }
}

function generated(recipe: Recipe): OnResolveResult {
  return { namespace: GENERATED, path: JSON.stringify(recipe) };
}

function asScript(contents: string): OnLoadResult {
  return { contents, loader: "js" };
}
