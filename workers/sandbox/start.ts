import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Stream, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { CHANNEL_FD, type Command, INPUT_FD } from "./policy.js";

export type Descriptor = "pipe" | "ignore" | "ipc" | Stream;

const PATIENCE = 30_000;

/** The child leads a process group: Ctrl-C is for the host to handle, and what the child starts can be killed with it. */
export function start({ file, args, cwd, env, inputs = [], relay }: Command, given: Descriptor[]): ChildProcess {
  const stdio = [...given];
  if (relay) stdio[CHANNEL_FD] = "ipc";
  for (const index of inputs.keys()) stdio[INPUT_FD + index] = "pipe";
  const child = spawn(file, args, {
    cwd,
    env,
    stdio: Array.from(stdio, (each) => each ?? "ignore"),
    detached: process.platform !== "win32",
    windowsHide: true,
  });
  for (const [index, input] of inputs.entries()) {
    // There is no `stdio` after a spawn that ran out of descriptors.
    const pipe = (child.stdio as unknown as Writable[] | undefined)?.[INPUT_FD + index];
    pipe?.on("error", () => {}).end(input, () => pipe.destroy());
  }
  return child;
}

/** Runs a command to its end. If it fails, the error is what it wrote to stderr. */
export async function outputOf(command: Command, more: Descriptor[] = []): Promise<string> {
  const child = start(command, ["ignore", "pipe", "pipe", ...more]);
  const timer = setTimeout(() => child.kill("SIGKILL"), PATIENCE);
  const streams = [child.stdout, child.stderr].map((stream) => (stream ? text(stream) : ""));
  const [[code, signal], output, errors] = await Promise.all([once(child, "exit"), ...streams]).finally(() =>
    clearTimeout(timer),
  );
  if (code !== 0) throw new Error(errors || `it ended with ${signal ?? `code ${code}`}`);
  return output as string;
}
