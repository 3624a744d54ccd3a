import type { Plugin } from "../api/types.js";

/** `isNamed` is false for a call that is only granted, or that middleware wraps. */
type Edge = { from: string; to: string; isNamed: boolean };
export type Point = { x: number; y: number };

export function edgesOf({ name: from, calls, middleware, permissions }: Plugin, all: Plugin[]): Edge[] {
  const literal = (part: string) => part.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
  const grants = (permissions?.call ?? []).map((glob) => new RegExp(`^${glob.split("*").map(literal).join(".*")}$`));
  return all.flatMap(({ name: to }) => {
    const isNamed = calls.includes(to) && !middleware.includes(to);
    const isLinked = isNamed || middleware.includes(to) || grants.some((grant) => grant.test(to));
    return isLinked && to !== from ? [{ from, to, isNamed }] : [];
  });
}

/** Gives columns and rows, each plugin one past its furthest caller. Grants can form circles, which the search order breaks. */
export function arrange(edges: Edge[], entry: string): Map<string, Point> {
  const callees = new Map(edges.flatMap(({ from, to }) => [from, to]).map((name) => [name, [] as string[]]));
  for (const { from, to } of edges) callees.get(from)?.push(to);
  const seen = new Set<string>();
  const calleesFirst: string[] = [];
  const visit = (name: string) => {
    if (seen.has(name) || !callees.has(name)) return;
    seen.add(name);
    for (const callee of callees.get(name) ?? []) visit(callee);
    calleesFirst.push(name);
  };
  for (const name of [entry, ...callees.keys()]) visit(name);

  const depths = new Map<string, number>();
  const done = new Set<string>();
  for (const name of calleesFirst.toReversed()) {
    done.add(name);
    const next = (depths.get(name) ?? 0) + 1;
    for (const to of callees.get(name) ?? []) if (!done.has(to)) depths.set(to, Math.max(next, depths.get(to) ?? 0));
  }
  const columns: string[][] = [];
  for (const name of seen) {
    const depth = depths.get(name) ?? 0;
    columns[depth] = [...(columns[depth] ?? []), name];
  }
  // Short columns are centred, but not so far down that they leave the first screen.
  const tallest = Math.min(8, Math.max(...columns.map((column) => column.length)));
  const top = (column: string[]) => Math.max(0, tallest - column.length) / 2;
  return new Map(columns.flatMap((column, x) => column.map((name, y) => [name, { x, y: top(column) + y }])));
}
