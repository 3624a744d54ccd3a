import type { Tally } from "./tally.js";

type Figures = Tally["overview"];

const numbersIn = (text: string) => (text.match(/\d+(?:,\d{3})*(?:\.\d+)?/g) ?? []).map((n) => n.replaceAll(",", ""));

/** Checks a summary against its figures. If it fails, the next pass gives this output to the model to revise. */
export default function check({ figures, summary }: { figures: Figures; summary: string }) {
  const counts = numbersIn(JSON.stringify(Object.values(figures))).map(Number);
  const shares = [figures.flagged, figures.unsorted, ...figures.topics.map(({ tickets }) => tickets)].map(
    (count) => (100 * count) / figures.tickets,
  );
  const known = new Set([...counts, figures.topics.length, figures.days.length]);
  const isShare = (n: string) => shares.some((share) => share.toFixed(n.split(".")[1]?.length ?? 0) === n);
  const problems = [...new Set(numbersIn(summary))]
    .filter((n) => !known.has(Number(n)) && !isShare(n))
    .map((n) => `${n} is not in the figures`);
  if (!summary.trim()) problems.push("the summary is empty");
  return { figures, summary, problems, passed: problems.length === 0 };
}
