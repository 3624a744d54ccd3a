import type { ComponentChildren } from "preact";

type Props = {
  title: string;
  figure: string;
  note?: ComponentChildren;
  tone?: string;
  points: { date: string; value?: number }[];
  format(value: number): string;
};

const dayName = (date = ""): string =>
  new Date(date).toLocaleDateString(undefined, { day: "numeric", month: "short", timeZone: "UTC" });

/** A headline figure over a column for each day. The columns start at zero, and the tallest reaches the top line. */
export function Plot({ title, figure, note, tone = "busy", points, format }: Props) {
  const highest = Math.max(...points.map(({ value = 0 }) => value));
  const labels = points.map(({ date, value }) => value !== undefined && `${dayName(date)}: ${format(value)}`);
  return (
    <section class="card plot" aria-label={title}>
      <h2>{title}</h2>
      <p class="figure">{figure}</p>
      <small>{note}</small>
      <small class="scale">{format(highest)}</small>
      <div class="columns" role="img" aria-label={labels.filter(Boolean).join(", ") || "No figures"}>
        {points.map(({ date, value = 0 }, i) => (
          <span key={date} title={labels[i] || undefined}>
            <span data-tone={tone} style={{ height: `${(value / highest || 0) * 100}%` }} />
          </span>
        ))}
      </div>
      <small class="row spread">
        <span>{dayName(points[0]?.date)}</span>
        <span>{dayName(points.at(-1)?.date)}</span>
      </small>
    </section>
  );
}
