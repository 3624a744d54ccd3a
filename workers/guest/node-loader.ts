import { createRequire, isBuiltin } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import * as contract from "../../protocol/index.js";
import { CONTRACT, type Module, type Program } from "../code/program.js";
import { mapErrorStacks, rememberSourceMap } from "../code/stacks.js";
import { denied, type Loader } from "./linker.js";

const contractUrl = new URL("../../protocol/index.js", import.meta.url).href;
const urlOf = (from?: Module) => from?.url ?? contractUrl;

function resolve(target: string, from?: Module): string {
  if (target === CONTRACT) return contractUrl;
  if (isBuiltin(target)) return target;
  if (/^(\.|\/|\w+:)/.test(target)) return new URL(target, urlOf(from)).href;
  return from?.imported[target] ?? pathToFileURL(createRequire(urlOf(from)).resolve(target)).href;
}

/** A sandbox hides what is not granted, so Node would only say that there is no such module. */
function checkAccess(url: string): void {
  if (!process.permission || !url.startsWith("file:")) return;
  const resource = fileURLToPath(url);
  if (!process.permission.has("fs.read", resource)) throw denied({ grant: "read", resource });
}

function requireId(target: string, from?: Module): string {
  const id = target === CONTRACT ? contractUrl : target;
  if (/^(\.|\/|file:)/.test(id)) checkAccess(new URL(id, urlOf(from)).href);
  return id.startsWith("file:") ? fileURLToPath(id) : id;
}

/** A module with more names is data, such as a dictionary. A getter for each could use up a worker's memory. */
const MAX_NAMES = 10_000;

/** Node finds a CommonJS module's names by scanning its source, and so misses those of lodash. A bundler gives them all. */
function withCommonJsNames(namespace: { default?: unknown }, url: string): object {
  const cached = url.startsWith("file:") ? createRequire(url).cache[fileURLToPath(url)] : undefined;
  const exports: unknown = namespace.default;
  if (!cached || cached.exports !== exports || exports !== Object(exports)) return namespace;
  const isList = Array.isArray(exports) || ArrayBuffer.isView(exports);
  if (isList || Object.keys(exports as object).length > MAX_NAMES) return namespace;
  const merged = {};
  for (const source of [exports as object, namespace]) {
    for (const key of Object.keys(source)) {
      Object.defineProperty(merged, key, { configurable: true, enumerable: true, get: () => Reflect.get(source, key) });
    }
  }
  return merged;
}

/** A debugger finds the user's files through this comment. */
function mapComment({ map }: Program): string {
  const isDebugged = /--inspect/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`);
  return isDebugged ? `\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(map).toString("base64")}` : "";
}

export const nodeLoader: Loader = {
  resolve,
  locate: (target, from) => createRequire(from.url).resolve(requireId(target, from)),
  evaluate(program) {
    rememberSourceMap(program);
    mapErrorStacks();
    // A function and not a script: Node 20 would keep the source of every version that was ever loaded.
    return compileFunction(`return ${program.code}${mapComment(program)}`, [], { filename: program.name })();
  },
  async import(target, from, options) {
    if (target === CONTRACT) return contract;
    // Node's loader of ES modules is slow to start, and a plugin with no packages never needs it.
    if (isBuiltin(target)) {
      const builtin = createRequire(contractUrl)(target);
      return { ...builtin, default: builtin };
    }
    const url = resolve(target, from);
    checkAccess(url);
    if (url.endsWith(".json")) return import(url, { with: { type: "json" } });
    return withCommonJsNames(await import(url, options), url);
  },
  require: (target, from) => (target === CONTRACT ? contract : createRequire(urlOf(from))(requireId(target, from))),
};
