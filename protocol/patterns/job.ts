import { createContext, Script } from "node:vm";
import type { Cost } from "./cost.js";

export type Match = { index: number; length: number; [group: number]: string | undefined; 0: string };

/** As much of `RegExp` as a job may use, so that another engine can stand in. */
export interface Matcher {
  lastIndex: number;
  exec(text: string): Match | null;
  test(text: string): boolean;
}

export type Compile = (source: string, flags: string) => Matcher;

/**
 * Work that runs a config's patterns on users' text. It may be stopped at any point and begun again in a thread, so
 * it changes nothing outside itself, and its setting, input and output are plain data.
 */
export interface PatternJob<Setting, Input, Output> {
  /** The `import.meta.url` of the module that exports this as `patternJob`. */
  url: string;
  prepare(setting: Setting, compile: Compile): (input: Input) => Output;
  /** What the job costs besides the patterns that it gives to `compile`. */
  cost?(setting: Setting): Cost;
}

export const compileNative: Compile = (source, flags) => new RegExp(source, flags);

let caller: { script: Script; context: { work?: () => unknown } } | undefined;

/**
 * Runs `work` with a time limit, and returns undefined if it takes longer. Only a script's timeout can stop a running
 * regular expression.
 */
export function within<T>(milliseconds: number, work: () => T): { output: T } | undefined {
  caller ??= { script: new Script("work()"), context: createContext({}) };
  const { script, context } = caller;
  context.work = work;
  try {
    return { output: script.runInContext(context, { timeout: Math.ceil(milliseconds) }) };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    // The engine throws this when its backtracking stack is full.
    if (error instanceof RangeError) return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}
