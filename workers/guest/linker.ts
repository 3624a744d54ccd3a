import type { Fault, Module, Program } from "../code/program.js";
import type { Refusal } from "../frames.js";
import { noteRefusal } from "./last-refusal.js";

/** How code is run, and how modules outside the program are reached. */
export interface Loader {
  evaluate(program: Program): (runtime: Runtime) => Promise<void>;
  /** `target` is an external module, or with `from` a specifier that was computed as the code ran. */
  import(target: string, from?: Module, options?: ImportCallOptions): Promise<object>;
  require(target: string, from?: Module): unknown;
  resolve(specifier: string, from: Module): string;
  /** What `require.resolve` gives: a path, where `resolve` gives a URL. A platform with no files has none. */
  locate?(specifier: string, from: Module): string;
}

type NodeModule = typeof import("node:module");
type Require = ((specifier: string) => unknown) & { resolve(specifier: string): string };

export function denied(denial: Refusal): Error {
  const error = new Error(`permission denied (${denial.grant}): ${denial.resource}`);
  return noteRefusal(Object.assign(error, { code: "ERR_ACCESS_DENIED", denial }));
}

/** Keeps a program, and so its source map, for as long as its plugin lives. */
const programs = new WeakMap<object, Program>();

/**
 * Runs a program and gives its entry's default export. Each run has module state of its own, which is collected
 * with it: Node's own loader keeps every version of a module for ever.
 */
export async function runProgram(program: Program, loader: Loader): Promise<unknown> {
  const runtime = new Runtime(loader);
  await loader.evaluate(program)(runtime);
  const plugin = runtime.main.default;
  programs.set(Object(plugin), program);
  return plugin;
}

/** Links a program to all that is outside it. The modules of code/generated.ts call these methods. */
class Runtime {
  main: { default?: unknown } = {};
  private readonly externals = new Map<string, () => object>();
  /** Each file's `require`, by its path and by its URL. */
  private readonly requires = new Map<string, { require: Require; bundled: Map<string, unknown> }>();

  constructor(private readonly loader: Loader) {}

  /** A failure waits for `loaded`, since the file that imports the module may never run. */
  async load(target: string): Promise<void> {
    try {
      const loaded = await this.loader.import(target);
      const exports = /^(node:)?module$/.test(target) ? this.withOwnRequire(loaded as NodeModule) : loaded;
      this.externals.set(target, () => liveView(exports));
    } catch (error) {
      this.externals.set(target, () => {
        throw error;
      });
    }
  }

  loaded(target: string): object | undefined {
    return this.externals.get(target)?.();
  }

  require(target: string): unknown {
    return this.loader.require(target);
  }

  fail({ error, code, denial }: Fault): never {
    throw denial ? denied(denial) : Object.assign(new Error(error), { code });
  }

  /** One file's `import.meta`, `require` and computed `import()`. */
  scope(module: Module, thunks: [specifier: string, load: () => unknown][]): object {
    const { loader } = this;
    const { file, url, folder, resolved } = module;
    const bundled = new Map(thunks);
    const require: Require = (specifier) => (bundled.get(specifier) ?? (() => loader.require(specifier, module)))();
    require.resolve = (specifier) =>
      Object.hasOwn(resolved, specifier)
        ? (resolved[specifier] as string)
        : (loader.locate?.(specifier, module) ?? specifier);
    for (const name of [file, url]) this.requires.set(name, { require, bundled });
    return {
      meta: { url, filename: file, dirname: folder, resolve: (specifier: string) => loader.resolve(specifier, module) },
      // Libraries take a `require` for a sign of Node.
      require: loader.locate || bundled.size ? require : undefined,
      import: (specifier: unknown, options?: ImportCallOptions) => loader.import(String(specifier), module, options),
    };
  }

  /** A file's `createRequire(import.meta.url)` must find the program's files, which a sandbox does not show. */
  private withOwnRequire(builtin: NodeModule): object {
    const createRequire = (base: string | URL) => {
      const native = builtin.createRequire(base);
      const own = this.requires.get(String(base));
      if (!own) return native;
      const require = (specifier: string) => (own.bundled.has(specifier) ? own.require : native)(specifier);
      return Object.assign(require, native);
    };
    return { ...builtin, createRequire };
  }
}

/** The mark makes esbuild's code take `default` from the module as it stands. */
function liveView(source: object): object {
  const view = Object.defineProperty({}, "__esModule", { value: true });
  for (const key of Object.keys(source).filter((each) => each !== "__esModule")) {
    Object.defineProperty(view, key, { enumerable: true, get: () => Reflect.get(source, key) });
  }
  return view;
}
