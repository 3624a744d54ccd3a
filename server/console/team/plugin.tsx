import type { Plugin } from "../api/types.js";
import { ago, duration, joined, number } from "../ui/format.js";
import { Section } from "../ui/layout.js";
import { Badge, Facts } from "../ui/parts.js";
import { healthOf, isTroubled, troubleOf } from "./health.js";

export function PluginDetails({ plugin, isEntry }: { plugin: Plugin; isEntry: boolean }) {
  const { name, description, permissions, stats, lastError } = plugin;
  const mean = (total: number) => stats.calls > 0 && duration(total / stats.calls);
  const grants = Object.entries(permissions ?? {}).map(([kind, grant]) => [
    kind.replace(/^./, (first) => first.toUpperCase()),
    Array.isArray(grant) ? grant.join("\n") || "none" : grant ? "yes" : "no",
  ]);
  return (
    <section class="card stack" aria-label="Selected plugin">
      <div class="row spread">
        <h2>{name}</h2>
        <Badge state={healthOf(plugin)} />
      </div>
      {description && <p>{description}</p>}
      {isTroubled(plugin) && <p class="error">{troubleOf(plugin)}</p>}
      <Facts
        of={{
          Uses: joined(plugin.use, plugin.version),
          Placement: joined(plugin.isolation, plugin.concurrency, plugin.group && `group ${plugin.group}`),
          Exposed: isEntry ? "yes, as the entry" : plugin.expose ? "yes" : "no",
          Calls: plugin.calls.join(", "),
          Middleware: plugin.middleware.join(", "),
        }}
      />
      <Section title="Since the start">
        <Facts
          of={{
            Calls: joined(number(stats.calls), stats.errors > 0 && `${number(stats.errors)} failed`),
            Now: `${stats.running} running, ${stats.waiting} waiting`,
            "Mean run": mean(stats.runTime),
            "Mean wait": mean(stats.waitTime),
            "Last error":
              !isTroubled(plugin) && lastError && joined(`${lastError.code}: ${lastError.message}`, ago(lastError.at)),
          }}
        />
      </Section>
      <Section title="Grants">
        {permissions ? (
          <Facts of={Object.fromEntries(grants)} />
        ) : (
          <p class="muted">Trusted code, with all the rights of its host.</p>
        )}
      </Section>
    </section>
  );
}
