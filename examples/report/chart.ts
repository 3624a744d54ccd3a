import type { Tally } from "./tally.js";

type Checked = { summary: string; passed: boolean };

const CHARTED_TOPICS = 12;

const readable = (topic: string | null) => topic?.replaceAll("_", " ") ?? null;
const quote = (text: string) => (text.length > 300 ? `${text.slice(0, 300)}…` : text).trim();

/** Lays the figures out as the blocks that the report writer takes. `summary` is null when no model wrote one. */
export default function chart({ file, tally, summary }: { file: string; tally: Tally; summary: Checked | null }) {
  const { tickets, flagged, unsorted, topics, days } = tally.overview;
  const share = (count: number) => (tickets ? count / tickets : null);
  const part = (shown: number, all: number) => (shown < all ? ` (${shown} of ${all})` : "");
  const charted = topics.slice(0, CHARTED_TOPICS);

  const blocks = [
    {
      type: "figures",
      items: [
        { label: "Tickets", value: tickets, note: tally.blank ? `and ${tally.blank} with no text` : undefined },
        { label: "Topics", value: topics.length },
        { label: "Given a topic", value: share(tickets - unsorted), format: "percent" },
        { label: "To read first", value: flagged },
      ],
    },
    summary && {
      type: "text",
      text: summary.passed ? summary.summary : "The summary is left out: it did not fit the figures.",
    },
    { type: "heading", text: "What customers wrote about" },
    {
      type: "bar",
      title: `Tickets by topic${part(charted.length, topics.length)}`,
      bars: charted.map(({ name, tickets }, i) => ({ label: readable(name), value: tickets, highlight: i === 0 })),
    },
    days.length > 1 && {
      type: "line",
      title: "Tickets by day",
      series: [
        { name: "all tickets", points: days.map(({ day, tickets }) => [day, tickets]) },
        ...topics.slice(0, 1).map(({ name }) => ({
          name: readable(name),
          points: days.map(({ day, topTopic }) => [day, topTopic]),
        })),
      ],
    },
    { type: "heading", text: "What needs a person" },
    {
      type: "table",
      title: "To read first",
      columns: ["Id", "Ticket", "Topic", "Why"],
      rows: tally.flagged.map(({ id, text, topic, warning }) => [id, quote(text), readable(topic), warning]),
    },
    {
      type: "table",
      title: `No topic fits${part(tally.unsorted.length, unsorted)}`,
      columns: ["Id", "Ticket"],
      rows: tally.unsorted.map(({ id, text }) => [id, quote(text)]),
    },
    { type: "heading", text: "All topics" },
    {
      type: "table",
      columns: ["Topic", "Tickets", { label: "Share", format: "percent" }, "To read first"],
      rows: topics.map(({ name, tickets, flagged }) => [readable(name), tickets, share(tickets), flagged]),
    },
  ];
  const subtitle = days.length ? `${file}, ${days[0]?.day} to ${days.at(-1)?.day}` : file;
  return { title: "Support report", subtitle, blocks: blocks.filter(Boolean) };
}
