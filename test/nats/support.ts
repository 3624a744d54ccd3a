import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { type CliOptions, project, spawnCli, start, until } from "../support.js";

/** Logs each start to `log`, then does as its input says. With `hold`, it waits until a file of that name exists. */
const STEP = `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
export default async (input, ctx) => {
  const { hold, block, die, stream } = input?.[ctx.name] ?? {};
  const note = (event) => {
    const line = { event, name: ctx.name, pid: process.pid, run: ctx.runId, key: ctx.idempotencyKey };
    appendFileSync(ctx.dir + "/log", JSON.stringify(line) + "\\n");
  };
  if (stream) await ctx.write("begun");
  note("start");
  ctx.onAbort(() => note("abort"));
  if (die) process.kill(process.pid, "SIGKILL");
  if (block) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, block);
  while (hold && !existsSync(ctx.dir + "/" + hold) && !ctx.signal.aborted) await sleep(10);
  note("end");
  return { ...input, by: { ...input?.by, [ctx.name]: process.pid } };
};`;

export const step = (settings: object = {}) => ({ use: "./step.mjs", isolation: "inline", ...settings });

export type Line = { event: string; name: string; pid: number; run: string; key: string };

/** A project whose workers are real processes. */
export function deployment(config: object, files: Record<string, string> = {}) {
  const dir = project({ "conclave.yaml": stringify(config), "step.mjs": STEP, ...files });
  const log = (event = "start"): Line[] => {
    const lines = existsSync(join(dir, "log")) ? readFileSync(join(dir, "log"), "utf8").split("\n").slice(0, -1) : [];
    return lines.map((line) => JSON.parse(line)).filter((line) => line.event === event);
  };
  return {
    dir,
    log,
    /** Waits for the nth start of a step. */
    started: (n = 1) => until(() => log()[n - 1]),
    front: () => start(join(dir, "conclave.yaml")),
    worker: (...groups: string[]) => startWorker(groups.length ? ["--group", ...groups] : [], { cwd: dir }),
  };
}

export async function startWorker(args: string[], options: CliOptions) {
  const running = spawnCli(["worker", ...args], options);
  await running.printed(/ready/);
  return { ...running, pid: running.child.pid! };
}
