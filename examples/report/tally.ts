import { WARNINGS } from "./assess.ts";
import { daysBetween, daysOf } from "./days.ts";

type Row = Record<string, unknown>;
type Sorted = { output: string | null; details: { label: string | null; by: string } };
type Ticket = { id: string; text: string; day?: string; topic: string | null; warning: string | null };

export type Tally = ReturnType<typeof tally>;

/** The most tickets with no topic that the report quotes. Those to read first are all listed. */
const QUOTED = 10;

/** `classify` has an entry for each row of `load`: null where the row had no text. */
export default function tally({ load, classify }: { load: Row[]; classify: (Sorted | null)[] }) {
  const dates = daysOf(load.map((row) => cell(row, /^date$/i)));
  const tickets = load.flatMap((row, i): Ticket[] => {
    const sorted = classify[i];
    if (!sorted) return [];
    const topic = sorted.details.by === "fallback" ? null : sorted.details.label;
    const id = String(cell(row, /^(ticket[ _-]?)?(id|number|no\.?|#)$/i) ?? "").trim() || `row ${i + 1}`;
    return [{ id, text: String(row.text), day: dates[i], topic, warning: sorted.output }];
  });
  const flagged = Object.keys(WARNINGS).flatMap((kind) => tickets.filter(({ warning }) => warning === kind));
  const unsorted = tickets.filter(({ topic }) => !topic);
  const topics = groupBy(tickets, "topic")
    .map(([name, group]) => ({ name, tickets: group.length, flagged: group.filter(({ warning }) => warning).length }))
    .sort((a, b) => b.tickets - a.tickets);
  const byDay = new Map(groupBy(tickets, "day"));
  const days = daysBetween([...byDay.keys()]).map((day) => {
    const group = byDay.get(day) ?? [];
    return { day, tickets: group.length, topTopic: group.filter(({ topic }) => topic === topics[0]?.name).length };
  });

  return {
    // Figures only: this is all that the model is shown.
    overview: { tickets: tickets.length, flagged: flagged.length, unsorted: unsorted.length, topics, days },
    blank: load.length - tickets.length,
    flagged,
    unsorted: unsorted.slice(0, QUOTED),
  };
}

function cell(row: Row, name: RegExp): unknown {
  return Object.entries(row).find(([column]) => name.test(column))?.[1];
}

function groupBy(tickets: Ticket[], field: "topic" | "day"): [string, Ticket[]][] {
  const groups = new Map<string, Ticket[]>();
  for (const ticket of tickets) {
    const key = ticket[field];
    if (key && !groups.get(key)?.push(ticket)) groups.set(key, [ticket]);
  }
  return [...groups];
}
