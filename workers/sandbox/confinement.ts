import { isWithin } from "../code/paths.js";
import type { Gap, Policy, Wrapper } from "./policy.js";
import { viewOf } from "./view.js";

/** What a running sandbox allows. The host uses it to tell a refusal from an ordinary failure. */
export interface Confinement {
  network: Policy["network"];
  /** The paths that it shows. Absent where the system does not hold a plugin to them. */
  mounts?: { path: string; writable: boolean }[];
  gaps: Gap[];
}

export function confinementOf(policy: Policy, wrapper: Wrapper | undefined): Confinement {
  const mounts = wrapper && process.platform === "linux" ? viewOf(policy).mounts : undefined;
  const gaps = (wrapper?.gaps ?? []).filter((gap) => gap !== "metadata" || !policy.guarded);
  return { network: policy.network, mounts, gaps };
}

/** Whether the system lets the plugin read an absolute path, or write it. */
export function shows({ mounts }: Confinement, path: string, toWrite = false): boolean {
  return mounts?.some((mount) => isWithin(path, mount.path) && (mount.writable || !toWrite)) ?? true;
}
