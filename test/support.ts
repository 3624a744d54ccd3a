import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Conclave, type ConclaveOptions, createConclave } from "conclave-agents";
import { onTestFinished, vi } from "vitest";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const CLI = join(ROOT, "dist/cli/main.js");

export function writeFiles(dir: string, files: Record<string, string | Buffer>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
}

/** A scratch folder with these files, removed when the test ends. */
export function project(files: Record<string, string | Buffer> = {}): string {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "conclave-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  writeFiles(dir, files);
  return dir;
}

/** An app that is closed when the test ends. Its log lines are collected in `logs`. */
export async function start(
  config: string | object,
  options: ConclaveOptions = {},
): Promise<Conclave & { logs: any[] }> {
  const logs: any[] = [];
  const logTo = { write: (line: string) => logs.push(JSON.parse(line)) };
  // Left to choose, apps with approvals would share one SQLite file in the working directory.
  const app = await createConclave(config, { logTo, defaultStore: "memory", ...options });
  onTestFinished(() => app.close({ drain: 100 }));
  return Object.assign(app, { logs });
}

/** The same from files, one of which is conclave.yaml. */
export async function startProject(files: Record<string, string>, options: ConclaveOptions = {}) {
  const dir = project(files);
  return Object.assign(await start(join(dir, "conclave.yaml"), options), { dir });
}

export type CliOptions = { cwd?: string; env?: Record<string, string | undefined>; input?: string };
export type Exit = { code: number | null; stdout: string; stderr: string };

export interface Running {
  child: ChildProcessWithoutNullStreams;
  exited: Promise<Exit>;
  /** Resolves once stdout or stderr holds a match. */
  printed(pattern: RegExp): Promise<RegExpMatchArray>;
}

/** Starts the real command line, and kills it when the test ends. */
export function spawnCli(args: string[], { cwd, env }: CliOptions = {}): Running {
  const child = spawn(process.execPath, [CLI, ...args], { cwd, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const exited = once(child, "close").then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const printed = (pattern: RegExp) =>
    until(() => {
      const match = output.stdout.match(pattern) ?? output.stderr.match(pattern);
      if (!match) throw new Error(`${pattern} was not printed:\n${output.stdout}\n${output.stderr}`);
      return match;
    });
  return { child, exited, printed };
}

export function cli(args: string[], options: CliOptions = {}): Promise<Exit> {
  const { child, exited } = spawnCli(args, options);
  child.stdin.on("error", () => {}).end(options.input);
  return exited;
}

/** Waits until `check` gives something truthy without throwing. */
export function until<T>(check: () => T | Promise<T>): Promise<NonNullable<T>> {
  return vi.waitFor(
    async () => {
      const value = await check();
      if (!value) throw new Error(`never became true: ${check}`);
      return value;
    },
    { timeout: 40_000, interval: 10 },
  );
}

/** A promise that the test settles. */
export function gate<T = void>(): Promise<T> & { open(value: T): void } {
  let open!: (value: T) => void;
  const promise = new Promise<T>((resolve) => {
    open = resolve;
  });
  return Object.assign(promise, { open });
}

export const never = () => new Promise(() => {});
export const forward = (to: string) => (input: unknown, ctx: any) => ctx.request(to, input);
