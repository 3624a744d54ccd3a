import type { Denial, Link, Module, Program } from "../code/program.js";

/** How code is run, and how modules outside the program are reached. */
export interface Loader {
  evaluate(code: string, file: string): (...args: unknown[]) => unknown;
  /** `target` is an external link, or a specifier that was computed as the code ran. */
  import(target: string, from: Module, options?: ImportCallOptions): Promise<object>;
  require(target: string, from: Module): unknown;
  resolve(specifier: string, from: Module): string;
  /** What `require.resolve` gives: a path, where `resolve` gives a URL. */
  locate(specifier: string, from: Module): string;
}

type Exports = Record<string, unknown>;
type NodeModule = typeof import("node:module");
type Started = { exports: Exports; done?: Promise<unknown> };

export function denied(denial: Denial): Error {
  return Object.assign(new Error(`permission denied (${denial.grant}): ${denial.resource}`), {
    code: "ERR_ACCESS_DENIED",
    denial,
  });
}

/**
 * Runs a program and gives its entry's default export. Each run has module state of its own, which is collected
 * with it: Node's own loader keeps every version of a module for ever. This file imports nothing at run time,
 * because QuickJS starts from it.
 */
export async function runProgram({ entry, modules }: Program, loader: Loader): Promise<unknown> {
  const started = new Map<string, Started>();

  function moduleAt(link: Exclude<Link, { external: string }>): [string, Module] {
    if ("error" in link) throw link.denial ? denied(link.denial) : new Error(link.error);
    return [link.file, modules[link.file] as Module];
  }

  function linkOf(specifier: string, from: Module): Link {
    return Object.hasOwn(from.links, specifier) ? (from.links[specifier] as Link) : { external: specifier };
  }

  function handle(file: string, module: Module) {
    const resolve = (specifier: string) => loader.resolve(specifier, module);
    return {
      meta: { url: module.url, filename: file, dirname: module.folder, resolve },
      import: (specifier: unknown, options?: ImportCallOptions) =>
        importLink(linkOf(String(specifier), module), module, [file], options),
    };
  }

  function requireLink(link: Link, from: Module): unknown {
    if ("external" in link) return loader.require(link.external, from);
    const [file, module] = moduleAt(link);
    let record = started.get(file);
    if (record) return record.exports;
    if (module.format === "esm") throw new Error(`${file} is an ES module: use import, not require`);
    record = { exports: {} };
    started.set(file, record);
    const require = (specifier: string) => requireLink(linkOf(specifier, module), module);
    const resolve = (specifier: string) => {
      const target = linkOf(specifier, module);
      return "external" in target ? loader.locate(target.external, module) : moduleAt(target)[0];
    };
    const scope = [handle(file, module), record.exports, Object.assign(require, { resolve }), record];
    loader.evaluate(module.code, file).call(record.exports, ...scope, file, module.folder);
    return record.exports;
  }

  /** A module's `createRequire(import.meta.url)` must find the program's files, which a sandbox does not show. */
  function withOwnRequire(builtin: NodeModule, from: Module): object {
    const createRequire = (base: string | URL) => {
      const native = builtin.createRequire(base);
      const require = (specifier: string) => {
        const link = linkOf(specifier, from);
        const isOwn = "file" in link ? modules[link.file]?.format === "cjs" : "denial" in link;
        return isOwn ? requireLink(link, from) : native(specifier);
      };
      return String(base) === from.url ? Object.assign(require, native) : native;
    };
    return { ...builtin, createRequire };
  }

  /** `waiting` lists the modules that wait for this one; to wait for one of them in turn would never end. */
  async function importLink(
    link: Link,
    from: Module,
    waiting: string[],
    options?: ImportCallOptions,
  ): Promise<Exports> {
    if ("external" in link) {
      const loaded = await loader.import(link.external, from, options);
      return namespace(/^(node:)?module$/.test(link.external) ? withOwnRequire(loaded as NodeModule, from) : loaded);
    }
    const [file, module] = moduleAt(link);
    if (module.format === "cjs") {
      const exports = requireLink(link, from) as Exports | null;
      return exports?.__esModule ? exports : namespace({ ...exports, default: exports });
    }
    let record = started.get(file);
    if (!record) {
      record = { exports: namespace({}) };
      started.set(file, record);
      record.done = evaluate(file, module, record.exports, [...waiting, file]);
    }
    if (!waiting.includes(file)) await record.done;
    return record.exports;
  }

  async function evaluate(file: string, module: Module, exports: Exports, waiting: string[]): Promise<void> {
    const load = async (index: number) => {
      const { specifier, names } = module.imports[index] as Module["imports"][number];
      const link = linkOf(specifier, module);
      const loaded = await importLink(link, module, waiting);
      // CommonJS, and a module in a cycle, may add to their exports later.
      const isOpen = "file" in link && (modules[link.file]?.format === "cjs" || waiting.includes(link.file));
      const missing = isOpen ? undefined : names.find((name) => !(name in loaded));
      if (missing) throw new SyntaxError(`${file} imports "${missing}", which "${specifier}" does not export`);
      return loaded;
    };
    // The compiled code assigns some of them too, which the getter makes needless.
    const bind = (name: string, get: () => unknown) =>
      Object.defineProperty(exports, name, { enumerable: true, get, set() {} });
    await loader.evaluate(module.code, file)({ ...handle(file, module), load, bind }, exports);
  }

  const [, main] = moduleAt(entry as Exclude<Link, { external: string }>);
  return (await importLink(entry, main, [])).default;
}

/** A live view, marked so that compiled code takes `default` from it as it stands. */
function namespace(source: object): Exports {
  const view: Exports = Object.defineProperty({}, "__esModule", { value: true });
  for (const key of Object.keys(source)) {
    if (key !== "__esModule")
      Object.defineProperty(view, key, { enumerable: true, get: () => (source as Exports)[key] });
  }
  return view;
}
