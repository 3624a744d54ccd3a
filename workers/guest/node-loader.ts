import { createRequire, isBuiltin } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import * as contract from "../../protocol/index.js";
import { CONTRACT, type Module } from "../code/program.js";
import { denied, type Loader } from "./linker.js";

const contractUrl = new URL("../../protocol/index.js", import.meta.url).href;

function resolve(specifier: string, from: Module): string {
  const link = from.links[specifier];
  const target = link && "external" in link ? link.external : specifier;
  if (target === CONTRACT) return contractUrl;
  if (isBuiltin(target)) return target;
  if (/^(\.|\/|\w+:)/.test(target)) return new URL(target, from.url).href;
  return pathToFileURL(createRequire(from.url).resolve(target)).href;
}

/** A sandbox hides what is not granted, so Node would only say that there is no such module. */
function checkAccess(url: string): void {
  if (!process.permission || !url.startsWith("file:")) return;
  const resource = fileURLToPath(url);
  if (!process.permission.has("fs.read", resource)) throw denied({ grant: "read", resource });
}

function requireId(target: string, from: Module): string {
  const id = target === CONTRACT ? contractUrl : target;
  if (/^(\.|\/|file:)/.test(id)) checkAccess(new URL(id, from.url).href);
  return id.startsWith("file:") ? fileURLToPath(id) : id;
}

export const nodeLoader: Loader = {
  resolve,
  locate: (target, from) => createRequire(from.url).resolve(requireId(target, from)),
  // The code is compiled as a function and not as a script: Node 20 would keep the source of every version that was ever loaded.
  evaluate: (code, filename) => compileFunction(`return ${code}`, [], { filename })(),
  async import(target, from, options) {
    if (target === CONTRACT) return contract;
    // Node's loader of ES modules is slow to start, and a plugin with no packages never needs it.
    if (isBuiltin(target)) {
      const builtin = createRequire(from.url)(target);
      return { ...builtin, default: builtin };
    }
    const url = resolve(target, from);
    checkAccess(url);
    return import(url, url.endsWith(".json") ? { with: { type: "json" } } : options);
  },
  require: (target, from) => (target === CONTRACT ? contract : createRequire(from.url)(requireId(target, from))),
};
