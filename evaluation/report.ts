import type { Block, BlockOf, Report } from "../plugins/report/document.js";
import { formatCell, formatRange } from "../plugins/report/format.js";
import type { Json } from "../protocol/json.js";
import { cellText } from "./cases.js";
import type { Comparison } from "./debate.js";
import type { Evaluation } from "./evaluate.js";
import type { Fit } from "./fit.js";
import type { Routing } from "./router.js";
import type { Difference, Score } from "./statistics.js";

/** How much of the long lists is shown: rows of a table, and characters of a cell. */
export type ReportLimits = { rows: number; characters: number };

const SIGNIFICANT = 0.05;
const LANDMARKS = [0.5, 0.8, 0.9, 1];

const percent = (share: number) => formatCell(share, "percent");
const counted = (count: number, noun: string) => `${formatCell(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Builds the report of an evaluation, which both the terminal and the HTML page show. */
export function reportOf(evaluation: Evaluation, file: string, limits: ReportLimits): Report {
  const { agent, total, debate, fit, router } = evaluation;
  return {
    title: `Evaluation of ${agent}`,
    subtitle: `${counted(total, "row")} of ${file}`,
    blocks: [
      figures(evaluation),
      ...(debate ? comparison(evaluation, debate) : []),
      ...(router ? routing(router, limits) : []),
      ...(fit ? weights(fit) : []),
      ...mistakes(evaluation, limits),
    ],
  };
}

function figures({ accuracy, interval, correct, failed, calls, callsPerRow, usage, latency }: Evaluation): Block {
  const { inputTokens, outputTokens, cost } = usage;
  const items: BlockOf<"figures">["items"] = [
    { label: "Accuracy", value: percent(accuracy), note: `95% interval ${formatRange(interval, "percent")}` },
    {
      label: "Correct",
      value: correct,
      note: failed ? `${formatCell(failed)} failed, counted as wrong` : "none failed",
    },
    { label: "Calls a row", value: callsPerRow, note: `${formatCell(calls)} in all` },
    {
      label: "Tokens",
      value: inputTokens + outputTokens,
      note: `${formatCell(inputTokens)} in, ${formatCell(outputTokens)} out`,
    },
    { label: "Median ms", value: latency.p50, note: `95% within ${formatCell(latency.p95)}` },
  ];
  if (cost !== undefined) items.push({ label: "Cost", value: cost });
  return { type: "figures", items };
}

function comparison(own: Score, { members, vote, versusVote, versusBest, ties, extraCalls }: Comparison): Block[] {
  const bar = (label: string, { accuracy, interval }: Score) => ({ label, value: accuracy, range: interval });
  const bars = [
    { ...bar("The debate", own), highlight: true },
    bar("A plain vote", vote),
    ...members.toSorted((a, b) => b.correct - a.correct).map((member) => bar(member.name, member)),
  ];
  const remarks = [
    verdict("a plain vote", versusVote),
    verdict(`the best member, ${versusBest.name}`, versusBest),
    ties > 0 && `${counted(ties, "row")} ended in a tie.`,
    extraCalls > 0 && `Scoring the members whom the debate did not ask took ${counted(extraCalls, "more call")}.`,
  ];
  return [
    { type: "heading", text: "Is the debate worth its calls?" },
    { type: "bar", title: "Accuracy against the members' first answers, with 95% intervals", format: "percent", bars },
    ...remarks.flatMap((text): Block[] => (text ? [{ type: "text", text }] : [])),
  ];
}

function verdict(rival: string, { gained, lost, p }: Difference): string {
  const finding = p >= SIGNIFICANT ? "Not shown to differ from" : gained > lost ? "Better than" : "Worse than";
  const chance = p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`;
  return `${finding} ${rival}: ${counted(gained, "row")} gained and ${formatCell(lost)} lost (${chance}).`;
}

function weights({ weights, rows, disputes }: Fit): Block[] {
  const title = `Weights fitted on ${counted(rows, "row")}, ${formatCell(disputes)} of them disputed`;
  const bars = Object.entries(weights).map(([label, value]) => ({ label, value }));
  return [
    { type: "heading", text: "Weights" },
    { type: "bar", title, bars },
  ];
}

function routing(
  { deciders, confusions, coverage, suggested, targetAccuracy, questions }: Routing,
  limits: ReportLimits,
): Block[] {
  const advice = suggested
    ? `Suggested threshold: ${suggested.threshold}. The router would decide ${percent(suggested.coverage)} ` +
      `of the rows by itself, ${percent(suggested.accuracy)} of them correctly.`
    : `No threshold reaches an accuracy of ${percent(targetAccuracy)} on these rows.`;
  const landmarks = new Set(LANDMARKS.flatMap((share) => coverage.find((cut) => cut.coverage >= share) ?? []));
  const blocks: Block[] = [
    { type: "heading", text: "Routing" },
    {
      type: "table",
      title: "Who decided",
      columns: ["Decided by", "Rows", { label: "Accuracy", format: "percent" }],
      rows: deciders.map(({ by, rows, accuracy }) => [by, rows, accuracy]),
    },
    {
      type: "line",
      title: "Coverage against accuracy",
      x: { label: "Share of rows, most confident first", format: "percent" },
      y: { label: "Accuracy on those rows", format: "percent" },
      series: [{ name: "Accuracy", points: coverage.map((cut) => [cut.coverage, cut.accuracy]) }],
      marks: suggested
        ? [{ label: `threshold ${suggested.threshold}`, at: [suggested.coverage, suggested.accuracy] }]
        : [],
    },
    {
      type: "table",
      title: "The most confident rows",
      columns: ["Threshold", { label: "Coverage", format: "percent" }, { label: "Accuracy", format: "percent" }],
      rows: [...landmarks].map((cut) => [String(cut.threshold), cut.coverage, cut.accuracy]),
    },
    { type: "text", text: advice },
  ];
  if (questions) {
    const text =
      `The router asked a question on ${percent(questions.share)} of the rows, ` +
      `and offered the right desk in ${percent(questions.rightOffered)} of those.`;
    blocks.push({ type: "text", text });
  }
  const rows = confusions
    .slice(0, limits.rows)
    .map((each) => [clip(each.expected, limits), clip(each.got, limits), each.rows]);
  if (rows.length)
    blocks.push({ type: "table", title: "Most frequent confusions", columns: ["Expected", "Got", "Rows"], rows });
  return blocks;
}

function mistakes({ mistakes, total, correct }: Evaluation, limits: ReportLimits): Block[] {
  const rows = mistakes.slice(0, limits.rows).map(({ line, input, expected, got = null, error }) => [
    String(line),
    clip(input, limits),
    clip(expected, limits),
    // The end of a message is often its cause.
    error ? clip(`${error.code}: ${error.message}`, { ...limits, characters: 300 }) : clip(got, limits),
  ]);
  if (rows.length === 0) return [];
  const title = `${rows.length} of ${counted(total - correct, "mistake")}`;
  return [
    { type: "heading", text: "Mistakes" },
    { type: "table", title, columns: ["Line", "Input", "Expected", "Got"], rows },
  ];
}

function clip(value: Json, { characters }: ReportLimits): string {
  const text = cellText(value).replace(/\s+/g, " ");
  const kept = [...text.slice(0, 2 * characters + 2)];
  return kept.length > characters ? `${kept.slice(0, characters - 1).join("")}…` : text || "(none)";
}
