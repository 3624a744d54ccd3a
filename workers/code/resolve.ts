import { isBuiltin } from "node:module";
import { dirname, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { ImportKind, PluginBuild } from "esbuild";
import type { Isolation } from "../../protocol/plugin/placement.js";
import { CODE, type ImportAccess } from "./access.js";
import { isFile, realPath } from "./paths.js";
import { CONTRACT, type Fault } from "./program.js";

/** Where an import leads: to a file of the program, to a module that the platform loads, or nowhere. */
export type Resolution = { file: string } | { external: string } | (Fault & { missing?: string });

const PATH = /^(\.\.?(\/|$)|\/|file:)/;
const SCHEMAS = "conclave-agents/schemas";
const HERE = dirname(fileURLToPath(import.meta.url));

/** Marks a question to esbuild's own resolver, which our plugin must let pass. */
export const UNHOOKED = Symbol("unhooked");

/** Finds what a plugin's imports name, by Node's rules and those of its tsconfig.json. */
export class Resolver {
  constructor(
    private readonly access: ImportAccess,
    private readonly isolation: Isolation,
  ) {}

  async resolve(build: PluginBuild, specifier: string, importer: string, kind: ImportKind): Promise<Resolution> {
    const provided = this.provided(specifier);
    if (provided) return { external: provided };

    const { access } = this;
    const folder = dirname(importer);
    const isPath = PATH.test(specifier);
    const request = specifier.startsWith("file:") ? fileURLToPath(specifier) : specifier;
    const isPackage = !isPath && access.packages.add(specifier, folder);
    const borrows = !isPackage && /^zod(\/|$)/.test(specifier) && access.packages.add(specifier, HERE);
    // Most imports name their file exactly, and a question to esbuild makes it read the folders anew.
    const found =
      isPath && isFile(resolve(folder, request))
        ? { path: resolve(folder, request), external: false }
        : await build.resolve(request, { kind, resolveDir: borrows ? HERE : folder, pluginData: UNHOOKED });
    if (!found.path || found.external) {
      return isPath ? this.missing(resolve(folder, request), kind) : notFound("it is not installed or exported", kind);
    }

    const file = realPath(found.path);
    const fault = access.checkPath(file);
    if (fault) return fault;
    // Node loads packages itself. QuickJS has no files, so there they travel with the plugin.
    const isText = CODE.test(file) || file.endsWith(".json");
    const isPackaged = (isPackage || borrows) && access.isInPackage(file) && /\.[cm]?js$/.test(file);
    return this.isolation !== "wasm" && (!isText || isPackaged) ? { external: pathToFileURL(file).href } : { file };
  }

  /** The modules that come with Node or with Conclave. */
  private provided(specifier: string): string | undefined {
    if (specifier === "conclave-agents" && this.isolation === "inline") return import.meta.resolve(specifier);
    if (specifier === "conclave-agents" || specifier === CONTRACT) return CONTRACT;
    if (specifier === SCHEMAS) {
      this.access.packages.add("zod", HERE);
      const url = new URL("../../protocol/settings/schemas.js", import.meta.url);
      return this.isolation === "wasm" ? specifier : url.href;
    }
    return isBuiltin(specifier) || /^(node|data):/.test(specifier) ? specifier : undefined;
  }

  private missing(path: string, kind: ImportKind): Resolution {
    const denied = this.access.mayMiss(path) ? undefined : this.access.checkPath(path);
    return denied ?? { ...notFound(`${path}: there is no such file`, kind), missing: path };
  }
}

/** Code that tries an optional import tests for Node's codes. */
function notFound(error: string, kind: ImportKind): Fault {
  return { error, code: kind === "require-call" ? "MODULE_NOT_FOUND" : "ERR_MODULE_NOT_FOUND" };
}
