import { readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import type { Context } from "#protocol/index.js";
import { project, start, until } from "../support.js";

/** An app over a folder, or over files that it puts in one. */
export async function startPlugins(files: Record<string, string> | string, plugins: object, rest: object = {}) {
  const dir = typeof files === "string" ? files : project(files);
  const app = await start({ plugins, drain: 1, ...rest }, { dir, logLevel: "info" });
  const run = (agent: string, input: unknown = null, options = {}): Promise<any> =>
    app.run(input, { agent, ...options });
  return { app, dir, logs: app.logs, run };
}

/** A plugin whose input names one of `actions`, or is [name, argument]. */
export function actions(body: string, prelude = ""): string {
  return `${prelude}
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    const aborted = (ctx) => new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
    const actions = { ${body} };
    export default (input, ctx) => { const [name, argument] = [input].flat(); return actions[name](ctx, argument); };`;
}

/** An inline plugin that holds its callers until `open`, so that a test knows where a guest's code stands. */
export function turnstile() {
  const waiting: (() => void)[] = [];
  return {
    plugin: { use: () => new Promise<void>((resolve) => waiting.push(resolve)) },
    reached: (count = 1) => until(() => waiting.length >= count),
    open: () => {
      for (const release of waiting.splice(0)) release();
    },
  };
}

/** A zombie has ended; only its parent has yet to notice. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** An inline plugin that runs its input, a command line, under its own grants. */
export const runsProgram = {
  spawns: true,
  async execute([command, ...args]: [string, ...string[]], ctx: Context) {
    const { stdout, stderr, exited, denials } = await ctx.spawn({ command, args });
    const [out, err, exit] = await Promise.all([text(stdout), text(stderr), exited]);
    return { out, err, denials, ...exit };
  },
};

/** A project that has some of this repository's packages installed. */
export function withPackages(files: Record<string, string>, packages: string[]): string {
  const dir = project({ ...files, "node_modules/.keep": "" });
  for (const name of packages) symlinkSync(resolve("node_modules", name), join(dir, "node_modules", name));
  return dir;
}
