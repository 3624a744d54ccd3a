import { link, type Query } from "../address.js";
import type { Plugin, Worker } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { joined } from "../ui/format.js";
import { Loaded, Page } from "../ui/layout.js";
import { Badge, Table } from "../ui/parts.js";
import { Graph } from "./graph.js";
import { healthOf, isTroubled, troubleOf } from "./health.js";
import { PluginDetails } from "./plugin.js";

export function Team({ query: { item } }: { query: Query }) {
  const resource = useResource<{ entry: string; plugins: Plugin[] }>("plugins");
  // Listing the workers is a roll call of them all.
  const workers = useResource<{ workers: Worker[] }>("workers", { every: 5000 }).data?.workers ?? [];
  return (
    <Page title="Team" about={item}>
      <Loaded resource={resource}>
        {({ entry, plugins }) => {
          const selected = plugins.find(({ name }) => name === (item ?? entry));
          return (
            <>
              <Troubles plugins={plugins.filter(isTroubled)} />
              <div class="team">
                <Graph plugins={plugins} entry={entry} selected={selected} />
                {selected && <PluginDetails plugin={selected} isEntry={selected.name === entry} />}
              </div>
            </>
          );
        }}
      </Loaded>
      {workers.length > 0 && <Workers workers={workers} />}
    </Page>
  );
}

function Troubles({ plugins }: { plugins: Plugin[] }) {
  if (plugins.length === 0) return null;
  return (
    <section class="card stack" aria-label="Needs attention">
      <h2>Needs attention</h2>
      {plugins.map((plugin) => (
        <p key={plugin.name}>
          <a href={link("team", { item: plugin.name })}>{plugin.name}</a> <Badge state={healthOf(plugin)} />{" "}
          {troubleOf(plugin)}
        </p>
      ))}
    </section>
  );
}

function Workers({ workers }: { workers: Worker[] }) {
  const rows = workers.map(({ id, host, pid, groups, plugins, failed, draining }) => [
    joined(host ?? id, pid !== undefined && `pid ${pid}`),
    groups.join(", "),
    plugins.map((name) => (failed.includes(name) ? `${name} (failed)` : name)).join(", "),
    <Badge key={id} state={draining ? "draining" : failed.length > 0 ? "failing" : "active"} />,
  ]);
  return (
    <section class="card stack" aria-label="Workers">
      <h2>Workers</h2>
      <Table head={["Process", "Groups", "Plugins", "State"]} rows={rows} />
    </section>
  );
}
