// Turns the positions of a program's code back into those of the user's files.
import { SourceMap, type SourceMapping } from "node:module";
import type { Program } from "./program.js";

const POSITION = /(conclave-program-\w+):(\d+)(?::(\d+))?/g;

/** Held weakly, so that the programs of earlier versions are collected. Several may have the same code and name. */
const programs = new Map<string, Set<WeakRef<Program>>>();
const collected = new FinalizationRegistry<[string, WeakRef<Program>]>(([name, reference]) => {
  programs.get(name)?.delete(reference);
  if (!programs.get(name)?.size) programs.delete(name);
});
const maps = new WeakMap<Program, SourceMap | undefined>();
let isMappingErrors = false;

/** Lets `mapStack` map this program for as long as something holds it. */
export function rememberSourceMap(program: Program): void {
  if (maps.has(program)) return;
  maps.set(program, undefined);
  const reference = new WeakRef(program);
  programs.set(program.name, (programs.get(program.name) ?? new Set()).add(reference));
  collected.register(program, [program.name, reference]);
}

export function mapStack(stack: string): string {
  return stack.replace(POSITION, (position, name: string, line: string, column = "1") => {
    const program = Array.from(programs.get(name) ?? [], (each) => each.deref()).find(Boolean);
    if (!program) return position;
    const map = maps.get(program) ?? new SourceMap(JSON.parse(program.map));
    maps.set(program, map);
    const found = map.findEntry(Number(line) - 1, Number(column) - 1) as SourceMapping;
    return found.originalSource
      ? `${found.originalSource}:${found.originalLine + 1}:${found.originalColumn + 1}`
      : position;
  });
}

/** Maps the `stack` of this thread's errors. Node's own option for that would also slow the loading of every package. */
export function mapErrorStacks(): void {
  if (isMappingErrors) return;
  isMappingErrors = true;
  const format = Error.prepareStackTrace;
  Error.prepareStackTrace = (error, frames) => {
    const stack: unknown = format ? format(error, frames) : [error, ...frames].join("\n    at ");
    return typeof stack === "string" ? mapStack(stack) : stack;
  };
}
