// The small modules that join a bundle to the `Runtime` of guest/linker.ts. Each is named by the JSON of its recipe.
import type { Fault, Module } from "./program.js";

export type Recipe =
  /** An ES module with the exports of an external one. Unless it `waits`, the main module has loaded that already. */
  | [kind: "import", target: string, waits: boolean]
  | [kind: "load" | "loaded" | "require", target: string]
  | [kind: "fail", fault: Fault];

export const GENERATED = "conclave";

const json = JSON.stringify;
const specifierOf = (recipe: Recipe) => json(`${GENERATED}:${json(recipe)}`);

export function generate(recipe: Recipe): string {
  const [kind, argument] = recipe;
  if (kind === "load") return `await __runtime.load(${json(argument)}); export {};`;
  // CommonJS, so that esbuild lets any name be imported from it.
  if (kind !== "import") return `module.exports = __runtime.${kind}(${json(argument)});`;
  const loaded = specifierOf(["loaded", argument]);
  const wait = recipe[2] ? `import ${specifierOf(["load", argument])};` : "";
  return `${wait} export * from ${loaded}; export { default } from ${loaded};`;
}

export function mainModule(entry: string | Fault, preloaded: Iterable<string>): string {
  if (typeof entry !== "string") return `__runtime.fail(${json(entry)});`;
  const loads = Array.from(preloaded, (target) => `import ${specifierOf(["load", target])};`);
  return `${loads.join("")} import * as main from ${json(entry)}; __runtime.main = main;`;
}

export function scopeModule(module: Module, required: string[]): string {
  const thunks = required.map((specifier) => `[${json(specifier)}, () => __bundled(${json(specifier)})]`);
  return `module.exports = __runtime.scope(${json(module)}, [${thunks.join()}]);`;
}
