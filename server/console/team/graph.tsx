import { link } from "../address.js";
import type { Plugin } from "../api/types.js";
import { count, joined } from "../ui/format.js";
import { Badge } from "../ui/parts.js";
import { arrange, edgesOf, type Point } from "./arrange.js";
import { healthOf } from "./health.js";

const HEIGHT = 72;
const GAP = { x: 56, y: 12 };
/** Pixels for each letter of a name, which is set in a monospaced font, and for the badge and padding beside it. */
const [LETTER, MARGIN] = [8, 104];

/** Callers on the left and callees to their right, then the plugins that have no link. */
export function Graph({ plugins, entry, selected }: { plugins: Plugin[]; entry: string; selected?: Plugin }) {
  const edges = plugins.flatMap((plugin) => edgesOf(plugin, plugins));
  const width = Math.max(184, ...plugins.map(({ name }) => name.length * LETTER + MARGIN));
  const places = new Map<string, Point>();
  for (const [name, { x, y }] of arrange(edges, entry)) {
    places.set(name, { x: x * (width + GAP.x), y: y * (HEIGHT + GAP.y) });
  }
  const right = Math.max(0, ...[...places.values()].map(({ x }) => x + width));
  const bottom = Math.max(0, ...[...places.values()].map(({ y }) => y + HEIGHT));

  const lines = edges.map(({ from, to, isNamed }) => {
    const [a, b] = [places.get(from) as Point, places.get(to) as Point];
    const [x1, y1, x2, y2] = [a.x + width, a.y + HEIGHT / 2, b.x, b.y + HEIGHT / 2];
    const curve = `M${x1} ${y1} C${x1 + 32} ${y1} ${x2 - 36} ${y2} ${x2 - 2} ${y2} m-5 -4 l5 4 l-5 4`;
    return <path key={JSON.stringify([from, to])} d={curve} class={isNamed ? undefined : "loose"} />;
  });
  const node = (plugin: Plugin) => {
    const { x = 0, y = 0 } = places.get(plugin.name) ?? {};
    const style = { width: `${width}px`, height: `${HEIGHT}px`, left: `${x}px`, top: `${y}px` };
    return <Node key={plugin.name} plugin={plugin} isSelected={plugin === selected} style={style} />;
  };
  return (
    <section class="card board" aria-label="Graph" data-arrows>
      {places.size > 0 && (
        <div class="graph" style={{ width: `${right}px`, height: `${bottom}px` }}>
          <svg aria-hidden="true">{lines}</svg>
          {plugins.filter(({ name }) => places.has(name)).map(node)}
        </div>
      )}
      <div class="row">{plugins.filter(({ name }) => !places.has(name)).map(node)}</div>
    </section>
  );
}

function Node({ plugin, isSelected, style }: { plugin: Plugin; isSelected: boolean; style: Record<string, string> }) {
  const { name, use, isolation, group, permissions, stats } = plugin;
  const granted = Object.entries(permissions ?? {}).filter(([, grant]) => grant === true || Object(grant).length);
  const grants = permissions ? granted.map(([kind]) => kind).join(", ") || "no grants" : "trusted";
  const load = joined(stats.calls > 0 && count(stats.calls, "call"), stats.errors > 0 && `${stats.errors} failed`);
  return (
    <a class="node" href={link("team", { item: name })} aria-current={isSelected ? "true" : undefined} style={style}>
      <span class="row spread">
        <code>{name}</code>
        <Badge state={healthOf(plugin)} />
      </span>
      <small class="clip">{load || use}</small>
      <small class="clip">{joined(group && `@${group}`, isolation, grants)}</small>
    </a>
  );
}
