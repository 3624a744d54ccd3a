import type { Readable, Writable } from "node:stream";

export interface SpawnOptions {
  /** A name on the host's PATH, or a path from `cwd`. No shell reads it or the arguments. */
  command: string;
  args?: string[];
  /** From the config's folder, which is the default. Being there does not let the program read it. */
  cwd?: string;
  /** Variables besides those of the `env` grant. */
  env?: Record<string, string>;
}

export interface ProgramExit {
  /** Null if a signal ended it. */
  code: number | null;
  signal: string | null;
  /** It was killed because it and its descendants passed `maxMemory`. */
  outOfMemory: boolean;
}

/** A running program, with all that it has started. */
export interface Program {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Settles when the program has ended, and its descendants have been killed. Never rejects. */
  exited: Promise<ProgramExit>;
  /** For each host that it was refused, a sentence with the YAML that would grant it. They are logged too. */
  denials: string[];
  /** Advice on the grants that its error output suggests are missing. The sandbox cannot report those refusals itself. */
  hintsFor(output: string): string[];
  /** Kills it and its descendants, and gives `exited`. */
  kill(): Promise<ProgramExit>;
}
