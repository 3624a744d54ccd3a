import { daysOf } from "./days.ts";

type Row = Record<string, unknown>;
type Sorted = { output: string | null; details: { label: string | null; by: string } };
type Ticket = { text: string; day?: string; topic: string | null; warning: string | null };

export type Tally = ReturnType<typeof tally>;

/** The most tickets that any list in the report quotes. */
const QUOTED = 10;

/** `classify` has an entry for each row of `load`: null where the row had no text. */
export default function tally({ load, classify }: { load: Row[]; classify: (Sorted | null)[] }) {
  const dates = daysOf(load.map(dateOf));
  const tickets = load.flatMap((row, i): Ticket[] => {
    const sorted = classify[i];
    if (!sorted) return [];
    const topic = sorted.details.by === "fallback" ? null : sorted.details.label;
    return [{ text: String(row.text), day: dates[i], topic, warning: sorted.output }];
  });
  const flagged = tickets.filter(({ warning }) => warning);
  const unsorted = tickets.filter(({ topic }) => !topic);
  const topics = groupBy(tickets, "topic")
    .map(([name, group]) => ({ name, tickets: group.length, flagged: group.filter(({ warning }) => warning).length }))
    .sort((a, b) => b.tickets - a.tickets);
  const days = groupBy(tickets, "day")
    .map(([day, group]) => ({
      day,
      tickets: group.length,
      topTopic: group.filter(({ topic }) => topic === topics[0]?.name).length,
    }))
    .sort((a, b) => a.day.localeCompare(b.day));

  return {
    // Figures only: this is all that the model is shown.
    overview: { tickets: tickets.length, flagged: flagged.length, unsorted: unsorted.length, topics, days },
    blank: load.length - tickets.length,
    flagged: flagged.slice(0, QUOTED),
    unsorted: unsorted.slice(0, QUOTED),
  };
}

function dateOf(row: Row): unknown {
  return Object.entries(row).find(([column]) => column.toLowerCase() === "date")?.[1];
}

function groupBy(tickets: Ticket[], field: "topic" | "day"): [string, Ticket[]][] {
  const groups = new Map<string, Ticket[]>();
  for (const ticket of tickets) {
    const key = ticket[field];
    if (key && !groups.get(key)?.push(ticket)) groups.set(key, [ticket]);
  }
  return [...groups];
}
