import type { Plugin } from "#server/schemas.js";
import { type Child, h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const NODE = { width: 196, height: 72 };
const PITCH = { x: NODE.width + 64, y: NODE.height + 12 };

/** `isNamed` is false for a call that is only granted, or that middleware wraps. */
type Edge = { from: string; to: string; isNamed: boolean };
type Point = { x: number; y: number };

/** Callers on the left and callees to their right, then the plugins that have no link. */
export function graph(plugins: Plugin[], entry: string, card: (plugin: Plugin) => HTMLElement): Child {
  const edges = plugins.flatMap((plugin) => edgesOf(plugin, plugins));
  const places = arrange(edges, entry);
  const width = Math.max(0, ...[...places.values()].map(({ x }) => x + NODE.width));
  const height = Math.max(0, ...[...places.values()].map(({ y }) => y + NODE.height));

  const lines = document.createElementNS(SVG, "svg");
  lines.ariaHidden = "true";
  for (const { from, to, isNamed } of edges) {
    const [a, b] = [places.get(from) as Point, places.get(to) as Point];
    const [x1, y1, x2, y2] = [a.x + NODE.width, a.y + NODE.height / 2, b.x, b.y + NODE.height / 2];
    const path = lines.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("d", `M${x1} ${y1} C${x1 + 36} ${y1} ${x2 - 40} ${y2} ${x2 - 2} ${y2} m-5 -4 l5 4 l-5 4`);
    path.classList.toggle("loose", !isNamed);
  }
  const size = `width: ${NODE.width}px; height: ${NODE.height}px`;
  const box = (plugin: Plugin) => {
    const at = places.get(plugin.name);
    return h("div", { style: at ? `${size}; left: ${at.x}px; top: ${at.y}px` : size }, card(plugin));
  };
  const linked = plugins.filter(({ name }) => places.has(name));
  return [
    linked.length > 0 && h("div.graph", { style: `width: ${width}px; height: ${height}px` }, lines, linked.map(box)),
    h("div.unlinked", {}, plugins.filter(({ name }) => !places.has(name)).map(box)),
  ];
}

function edgesOf({ name: from, calls, middleware, permissions }: Plugin, all: Plugin[]): Edge[] {
  const literal = (part: string) => part.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
  const grants = (permissions?.call ?? []).map((glob) => new RegExp(`^${glob.split("*").map(literal).join(".*")}$`));
  return all.flatMap(({ name: to }) => {
    const isNamed = calls.includes(to) && !middleware.includes(to);
    const isLinked = isNamed || middleware.includes(to) || grants.some((grant) => grant.test(to));
    return isLinked && to !== from ? [{ from, to, isNamed }] : [];
  });
}

/** Each plugin is one column past its furthest caller. Grants can form circles, which the search order breaks. */
function arrange(edges: Edge[], entry: string): Map<string, Point> {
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
  return new Map(
    columns.flatMap((column, x) => column.map((name, y) => [name, { x: x * PITCH.x, y: (top(column) + y) * PITCH.y }])),
  );
}
