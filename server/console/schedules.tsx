import { runLink } from "./address.js";
import type { Schedule } from "./api/types.js";
import { useResource } from "./api/use-resource.js";
import { moment } from "./ui/format.js";
import { Empty, Loaded, Page } from "./ui/layout.js";
import { Badge, Facts } from "./ui/parts.js";

const SKIPPED = { overlap: "the run before it had not ended", missed: "no process was running" };

export function Schedules() {
  const resource = useResource<{ schedules: Schedule[] }>("schedules");
  return (
    <Page title="Schedules">
      <Loaded resource={resource}>
        {({ schedules }) => (
          <div class="cards">
            {schedules.length === 0 && <Empty>The config has no schedules.</Empty>}
            {schedules.map((schedule) => (
              <ScheduleCard key={schedule.name} {...schedule} />
            ))}
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function ScheduleCard({ name, cron, timezone, agent, enabled, next, last, skipped }: Schedule) {
  const lastRun = last?.status ? (
    <>
      <a href={runLink(last.runId)}>{moment(last.at)}</a> <Badge state={last.status} />
    </>
  ) : (
    last && `${moment(last.at)}, since deleted`
  );
  return (
    <section class="card stack" aria-label={name}>
      <div class="row spread">
        <h2>{name}</h2>
        <Badge state={enabled ? "active" : "disabled"} />
      </div>
      <Facts
        of={{
          Agent: agent,
          When: <code>{`${cron}  ${timezone}`}</code>,
          "Next run": next && moment(next),
          "Last run": lastRun ?? "none yet",
          Skipped: skipped && `${moment(skipped.at)}, because ${SKIPPED[skipped.reason]}`,
        }}
      />
    </section>
  );
}
