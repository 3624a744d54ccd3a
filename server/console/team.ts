import type { Plugin, Worker } from "#server/schemas.js";
import { get } from "./api.js";
import { type Child, draw, h, link, type View } from "./dom.js";
import { graph } from "./graph.js";
import { badge, count, duration, facts, joined, section, table } from "./parts.js";

/** Listing the workers is a roll call of them all. */
const WORKERS_LAST = 5000;

export function teamView(): View {
  const board = h("section.card.board", { "aria-label": "Graph", "data-arrows": "" });
  const about = h("section.card.stack", { "aria-label": "Selected plugin" });
  const cluster = h("div");
  let countedAt = 0;
  return {
    element: h("div.stack", {}, h("h1", {}, "Team"), h("div.team", {}, board, about), cluster),
    async refresh(item) {
      const { entry, plugins } = await get<{ entry: string; plugins: Plugin[] }>("plugins");
      const selected = plugins.find(({ name }) => name === (item || entry));
      draw(board, [plugins, item], () => graph(plugins, entry, (plugin) => card(plugin, plugin === selected)));
      draw(about, selected, () => selected && inspect(selected, entry));
      if (Date.now() - countedAt < WORKERS_LAST) return;
      const { workers } = await get<{ workers: Worker[] }>("workers");
      countedAt = Date.now();
      draw(cluster, workers, () => workers.length > 0 && workerTable(workers));
    },
  };
}

/** A plugin is set up on first use, so one that has not been used yet is well. */
function health({ state, reason }: Plugin): string {
  if (["active", "failed", "disabled", "remote"].includes(state)) return state;
  return reason ? "waiting" : "idle";
}

function card(plugin: Plugin, isSelected: boolean): HTMLElement {
  const { name, use, isolation, group, permissions, stats } = plugin;
  const granted = Object.entries(permissions ?? {}).filter(([, grant]) => grant === true || Object(grant).length);
  const grants = permissions ? granted.map(([kind]) => kind).join(", ") || "no grants" : "trusted";
  const load = stats.calls > 0 && count(stats.calls, "call");
  return h(
    "a.node",
    { href: link("team", name), "data-key": name, "aria-current": isSelected && "true" },
    h("span.row", {}, h("strong.clip", {}, name), badge(health(plugin))),
    h("small.clip", {}, joined(load, stats.errors > 0 && `${stats.errors} failed`) || use),
    h("small.clip", {}, joined(group && `@${group}`, isolation, grants)),
  );
}

function inspect(plugin: Plugin, entry: string): Child {
  const { name, description, reason, permissions, stats } = plugin;
  const list = (items: string[]) => (items.length ? items.map((each) => h("div", {}, each)) : "none");
  const mean = (total: number) => stats.calls > 0 && duration(total / stats.calls);
  return [
    h("div.row", {}, h("h2", {}, name), badge(health(plugin))),
    description && h("p", {}, description),
    reason && h("p.error", {}, reason),
    facts({
      Uses: joined(plugin.use, plugin.version),
      Placement: joined(plugin.isolation, plugin.concurrency, plugin.group && `group ${plugin.group}`),
      Exposed: name === entry ? "yes, as the entry" : plugin.expose ? "yes" : "no",
      Calls: plugin.calls.join(", "),
      Middleware: plugin.middleware.join(", "),
    }),
    section(
      "Grants",
      permissions
        ? facts({
            ...{ Read: list(permissions.read), Write: list(permissions.write) },
            ...{ Variables: list(permissions.env), Call: list(permissions.call) },
            ...{ Events: list(permissions.events), Store: list(permissions.store) },
            ...{
              Network: Array.isArray(permissions.network)
                ? list(permissions.network)
                : permissions.network
                  ? "yes"
                  : "no",
              Addons: permissions.addons ? "yes" : "no",
              Spawn: permissions.spawn ? "yes" : "no",
            },
          })
        : h("p.muted", {}, "Trusted code, with all the rights of its host."),
    ),
    section(
      "Since the start",
      facts({
        Calls: joined(String(stats.calls), stats.errors > 0 && `${stats.errors} failed`),
        Now: `${stats.running} running, ${stats.waiting} waiting`,
        "Mean run": mean(stats.runTime),
        "Mean wait": mean(stats.waitTime),
      }),
    ),
  ];
}

function workerTable(workers: Worker[]): HTMLElement {
  const rows = workers.map(({ id, host, pid, groups, plugins, draining }) => [
    joined(host ?? id, pid !== undefined && `pid ${pid}`),
    groups.join(", "),
    plugins.join(", "),
    badge(draining ? "draining" : "active"),
  ]);
  return h("div.card", {}, section("Workers", table(["Process", "Groups", "Plugins", "State"], rows)));
}
