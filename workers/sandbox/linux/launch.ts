// The host's side of the launcher.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { listeningFor } from "../network/hosts.js";
import { INPUT_FD, type Policy } from "../policy.js";
import { findOnPath } from "../runtime.js";
import { hostRuntime } from "../view.js";
import type { Launch } from "./launcher.cjs";

const SCRIPT = fileURLToPath(new URL("./launcher.cjs", import.meta.url));
const KOFFI = dirname(createRequire(import.meta.url).resolve("koffi"));

export const LAUNCHER = [process.execPath, SCRIPT, KOFFI, String(INPUT_FD)];

/** Stands in a filter for the program's process id, which only the launcher knows. No process has so high an id. */
export const OWN_PID = 0x7ffffff1;

export function installed(program: string): string {
  const file = findOnPath(program);
  if (!file) throw new Error("not installed");
  return file;
}

/** koffi, and its binary for this system. It looks for that beside itself, where some package managers put a link. */
export function koffiFolders(): string[] {
  const binary = `@koromix/koffi-linux-${process.arch}`;
  return [KOFFI, dirname(createRequire(join(KOFFI, "package.json")).resolve(binary)), join(KOFFI, "..", binary)];
}

/** For a launcher that starts inside the view. */
export function withLauncher(policy: Policy): Policy {
  return { ...policy, read: [...policy.read, ...hostRuntime(), SCRIPT, ...koffiFolders()] };
}

type Steps = Pick<Launch, "ruleset" | "hasOwnNetwork"> & { filter?: Uint8Array };

export function launchInput({ env, network, descriptors = 3 }: Policy, words: string[], steps: Steps): Uint8Array {
  const launch: Launch = {
    ...steps,
    filter: steps.filter && { program: Buffer.from(steps.filter).toString("base64"), ownPid: OWN_PID },
    listen: Array.isArray(network) ? listeningFor(network) : undefined,
    words,
    env: Object.entries(env).map((pair) => pair.join("=")),
    descriptors,
  };
  return Buffer.from(JSON.stringify(launch));
}
