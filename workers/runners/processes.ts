// What the system tells of a running process. Only Linux tells any of it.
import { readdirSync, readFileSync } from "node:fs";

/** A negative id names a process group. */
export function sigkill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has already gone.
  }
}

function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return undefined;
  }
}

/** Undefined where the system does not list a process's children. */
export function innermost(pid: number): number | undefined {
  const listed = readProc(`${pid}/task/${pid}/children`);
  if (listed === undefined) return undefined;
  return listed ? innermost(Number.parseInt(listed, 10)) : pid;
}

/** A process and its descendants, parents first. */
export function treeOf(pid: number): number[] {
  try {
    const children = readdirSync(`/proc/${pid}/task`).map((task) => readProc(`${pid}/task/${task}/children`));
    return [pid, ...(children.join(" ").match(/\d+/g) ?? []).flatMap((child) => treeOf(Number(child)))];
  } catch {
    return [];
  }
}

export function isAsleep(pid: number): boolean {
  return /^State:\s*S/m.test(readProc(`${pid}/status`) ?? "");
}

/** Whether these processes have written to more than `limit` bytes. Code that they share with others is left out. */
export function usesMore(pids: number[], limit: number): boolean {
  const bytes = (pid: number, file: string, fields: RegExp) => {
    const text = readProc(`${pid}/${file}`);
    return text
      ? [...text.matchAll(fields)].reduce((sum, [, kilobytes]) => sum + Number(kilobytes) * 1024, 0)
      : undefined;
  };
  const resident = (pid: number) => bytes(pid, "status", /^Rss(?:Anon|Shmem):\s*(\d+)/gm) ?? 0;
  // This is slower, but counts once the pages that a fork shares with its parent.
  const share = (pid: number) => bytes(pid, "smaps_rollup", /^Pss_(?:Anon|Shmem):\s*(\d+)/gm) || resident(pid);
  const passes = (measure: (pid: number) => number) => pids.reduce((sum, pid) => sum + measure(pid), 0) > limit;
  return passes(resident) && (pids.length === 1 || passes(share));
}
