// What `command` and `mcp` share: the settings of a program, and the account of why it failed.
import { realpathSync, statSync } from "node:fs";
import { join, resolve, sep } from "node:path";
import { createInterface } from "node:readline";
import { z } from "zod";
import type { Log, Program, ProgramExit } from "../../protocol/plugin/context.js";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";

/** YAML reads an unquoted 8080 or true as something other than text. */
export const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const ProgramSettings = z.strictObject({
  command: z.string().min(1).describe("A name on the PATH, or a path; no shell reads it"),
  args: z.array(text).optional(),
  env: z.record(z.string(), text).optional(),
  cwd: z.string().optional(),
});

const SCRIPT = /\.([cm]?[jt]s|[jt]sx|pyz?|(ba|z)?sh|rb|pl|php|lua|r|jl|exs|go|java|jar|awk|jq|ps1|wasm)$/i;

/**
 * Makes a program's code a part of its plugin's definition: the command, if it is a file in the project, each word that
 * names a script, and what those load. Other arguments may be data, which changes as the program works.
 */
export function dependOnScripts<T extends Partial<z.infer<typeof ProgramSettings>>>(
  scope: ConfigScope,
  settings: T,
): T {
  const { command = "", args = [], cwd = ".", env } = settings;
  const scripts: string[] = [];
  const isOwn = (file: string) => realpathSync(file).startsWith(join(realpathSync(scope.dir), sep));
  for (const word of command.includes("/") ? [command, ...args] : args) {
    const file = resolve(scope.dir, cwd, word);
    try {
      if (statSync(file).isFile() && (SCRIPT.test(word) || (word === command && isOwn(file)))) scripts.push(file);
    } catch {
      // The word is not a path.
    }
  }
  for (const script of scripts) scope.dependOn?.(script);
  if (command) scope.dependOnProgram?.({ command, args, cwd, env }, scripts);
  return settings;
}

const MAX_LINE = 4096;
const MAX_KEPT = 1000;
/** A long stack can follow the line that shows a refusal. */
const MAX_SEARCHED = 16_384;

/** Logs a program's stderr, and keeps the end of it, which usually says why the program stopped. */
export class ErrorOutput {
  private kept = "";

  constructor(
    private readonly program: Program,
    log: Log,
    level: "debug" | "info",
  ) {
    const input = program.stderr.setEncoding("utf8");
    const lines = createInterface(input).on("line", (line) => log[level](line.slice(0, MAX_LINE)));
    let unbroken = 0;
    input.on("data", (chunk: string) => {
      this.kept = (this.kept + chunk).slice(-MAX_SEARCHED);
      // readline would hold a line of any length in the host's memory.
      unbroken = chunk.includes("\n") ? 0 : unbroken + chunk.length;
      if (unbroken > MAX_LINE) lines.write("\n");
    });
  }

  /** Lines to put after an error's message. */
  explain(): string {
    const { denials } = this.program;
    const advice = denials.length ? denials : this.program.hintsFor(this.kept);
    return [this.kept.slice(-MAX_KEPT).trim(), ...advice].flatMap((line) => (line ? `\n${line}` : [])).join("");
  }
}

export function describeExit({ code, signal, outOfMemory }: ProgramExit): string {
  if (outOfMemory) return "ran out of memory (maxMemory)";
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}

/** A process that has escaped a program in full trust may hold its pipes open for ever. */
const DRAIN = 1000;

/** Settles when the program has ended and its output has been read. */
export async function finished({ exited, stdout, stderr }: Program): Promise<ProgramExit> {
  const outputs = [stdout, stderr];
  const closed = Promise.all(
    outputs.map((stream) => stream.closed || new Promise((done) => stream.once("close", done))),
  );
  const exit = await exited;
  const timer = setTimeout(() => setImmediate(() => outputs.map((stream) => stream.destroy())), DRAIN);
  await closed;
  clearTimeout(timer);
  return exit;
}
