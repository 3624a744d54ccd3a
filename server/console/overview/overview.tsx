import { link, type Query, withQuery } from "../address.js";
import type { Totals } from "../api/types.js";
import { useResource } from "../api/use-resource.js";
import { cost, duration, number, percent } from "../ui/format.js";
import { Empty, Loaded, Page } from "../ui/layout.js";
import { Meter, Table } from "../ui/parts.js";
import { Plot } from "./plot.js";

type Day = Totals["days"][number];

const DAY = 86_400_000;
const RANGES = [7, 30, 90];

const routedOn = ({ routes }: Day): number => Object.values(routes).reduce((sum, runs) => sum + runs, 0);

export function Overview({ query }: { query: Query }) {
  const length = RANGES.find((days) => String(days) === query.days) ?? 30;
  const since = (Math.floor(Date.now() / DAY) - length + 1) * DAY;
  const dates = Array.from({ length }, (_, i) => new Date(since + i * DAY).toISOString().slice(0, 10));
  const ranges = (
    <nav class="tabs" aria-label="Period">
      {RANGES.map((days) => (
        <a
          key={days}
          href={link("overview", { days: String(days) })}
          aria-current={days === length ? "page" : undefined}
        >
          {days} days
        </a>
      ))}
    </nav>
  );
  return (
    <Page title="Overview" aside={ranges}>
      <Loaded resource={useResource<Totals>(withQuery("totals", { since }), { every: 15_000 })}>
        {({ days }) =>
          days.length > 0 ? <Plots dates={dates} days={days} /> : <Empty>No runs were recorded in this period.</Empty>
        }
      </Loaded>
    </Page>
  );
}

function Plots({ dates, days }: { dates: string[]; days: Day[] }) {
  const byDate = new Map(days.map((day) => [day.day, day]));
  const sum = (of: (day: Day) => number) => days.reduce((total, day) => total + of(day), 0);
  const series = (of: (day: Day) => number | undefined) =>
    dates.map((date) => {
      const day = byDate.get(date);
      return { date, value: day && of(day) };
    });
  const counted = (name: "runs" | "failures" | "cost", format: (value: number) => string) => ({
    figure: format(sum((day) => day[name])),
    points: series((day) => day[name]),
    format,
  });
  // Medians cannot be added, so the figure is that of the latest day.
  const timed = (name: "latency" | "waitTime") => {
    const latest = days.findLast((day) => day[name])?.[name];
    const note = latest && `median of the latest day; 95% within ${duration(latest.p95)}`;
    return {
      figure: latest ? duration(latest.p50) : "–",
      note,
      points: series((day) => day[name]?.p50),
      format: duration,
    };
  };
  const fallbacks = sum((day) => day.fallbacks);
  return (
    <>
      <div class="cards">
        <Plot title="Runs" note={`${number(sum((day) => day.waits))} had to wait`} {...counted("runs", number)} />
        <Plot
          title="Fallback rate"
          figure={percent(fallbacks / sum(routedOn) || 0)}
          note={<a href={link("runs", { decidedBy: "fallback" })}>{number(fallbacks)} went to a fallback</a>}
          points={series((day) => day.fallbacks / routedOn(day) || 0)}
          format={percent}
        />
        <Plot
          title="Failures"
          tone="bad"
          note={<a href={link("runs", { status: "failed" })}>See the failed runs</a>}
          {...counted("failures", number)}
        />
        <Plot title="Waiting time" {...timed("waitTime")} />
        <Plot title="Latency" {...timed("latency")} />
        <Plot
          title="Cost"
          note={`${number(sum((day) => day.inputTokens + day.outputTokens))} tokens`}
          {...counted("cost", cost)}
        />
      </div>
      <Routes days={days} />
      <small>Days are in UTC.</small>
    </>
  );
}

function Routes({ days }: { days: Day[] }) {
  const totals = new Map<string, number>();
  for (const [desk, runs] of days.flatMap(({ routes }) => Object.entries(routes))) {
    totals.set(desk, (totals.get(desk) ?? 0) + runs);
  }
  const all = days.reduce((sum, day) => sum + routedOn(day), 0);
  const rows = [...totals]
    .sort(([, a], [, b]) => b - a)
    .map(([desk, runs]) => [
      <a key="" href={link("runs", { answeredBy: desk })}>
        {desk}
      </a>,
      number(runs),
      <Meter key="" share={runs / all} label={percent(runs / all)} isLead />,
    ]);
  if (all === 0) return null;
  return (
    <section class="card stack" aria-label="Routes">
      <h2>Routes</h2>
      <Table head={["Desk", "Runs", "Share"]} rows={rows} />
    </section>
  );
}
