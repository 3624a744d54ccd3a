import type { Run, TraceNode } from "../api/types.js";

/** `key` is the call's place in the tree; the first call's is empty. */
export type Row = { key: string; depth: number; node: TraceNode };

export function flatten(node: TraceNode, key = "", depth = 0): Row[] {
  return [{ key, depth, node }, ...node.children.flatMap((child, i) => flatten(child, `${key}/${i}`, depth + 1))];
}

export function stateOf({ error, duration, waits = [] }: TraceNode, run: Run): string {
  const outcomes = waits.map(({ decision }) => decision?.outcome);
  if (error?.code === "REJECTED" || (duration === undefined && outcomes.includes("rejected"))) return "rejected";
  if (error) return error.code === "PAUSED" ? "paused" : error.code === "CANCELLED" ? "cancelled" : "failed";
  if (duration !== undefined) return "done";
  if (run.status === "cancelled") return "cancelled";
  if (run.status === "paused" || outcomes.includes(undefined)) return "waiting";
  return run.status === "running" || run.status === "queued" ? run.status : "unfinished";
}

/**
 * Gives each call's start and end, as shares of the whole. In a run that was resumed, the stretches in which no call
 * was at work are left out: a day's wait would shrink every bar to nothing.
 */
export function timeline(rows: Row[], run: Run): (node: TraceNode) => [number, number] {
  const now = Date.now();
  const endOf = (node: TraceNode) =>
    stateOf(node, run) === "running" ? Math.max(now, node.startedAt) : node.startedAt + (node.duration ?? 0);
  const from = rows.reduce((first, { node }) => Math.min(first, node.startedAt), Infinity);
  const to = rows.reduce((last, { node }) => Math.max(last, endOf(node)), from);
  const leaves = rows.map(({ node }) => node).filter(({ children }) => children.length === 0);
  const gaps: [number, number][] = [];
  let busyUntil = from;
  for (const node of run.attempts > 1 ? leaves.sort((a, b) => a.startedAt - b.startedAt) : []) {
    if (node.startedAt > busyUntil + 100) gaps.push([busyUntil, node.startedAt]);
    busyUntil = Math.max(busyUntil, endOf(node));
  }
  const worked = (time: number) =>
    gaps.reduce((ms, [start, end]) => ms - Math.max(0, Math.min(time, end) - start), time - from);
  const whole = worked(to) || 1;
  // A caller is recorded in its last attempt, which may have begun after its first callees.
  const startOf = (node: TraceNode): number =>
    node.children.reduce((first, child) => Math.min(first, startOf(child)), node.startedAt);
  return (node) => [worked(startOf(node)) / whole, worked(endOf(node)) / whole];
}
