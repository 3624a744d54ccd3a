import { createRequire, isBuiltin } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import { CONTRACT, type Module } from "../code/program.js";
import type { Loader } from "./linker.js";

const contract = new URL("../../protocol/index.js", import.meta.url).href;

function resolve(specifier: string, from: Module): string {
  const link = from.links[specifier];
  const target = link && "external" in link ? link.external : specifier;
  if (target === CONTRACT) return contract;
  if (isBuiltin(target)) return target;
  if (/^(\.|\/|\w+:)/.test(target)) return new URL(target, from.url).href;
  return pathToFileURL(createRequire(from.url).resolve(target)).href;
}

export const nodeLoader: Loader = {
  resolve,
  // Not a script: Node 20 would keep the source of every version that was ever loaded.
  evaluate: (code, filename) => compileFunction(`return ${code}`, [], { filename })(),
  import(target, from, options) {
    const url = resolve(target, from);
    return import(url, url.endsWith(".json") ? { with: { type: "json" } } : options);
  },
  require(target, from) {
    const id = target === CONTRACT ? contract : target;
    return createRequire(from.url)(id.startsWith("file:") ? fileURLToPath(id) : id);
  },
};
