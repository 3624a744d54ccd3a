import type { Block } from "../../plugins/report/document.js";
import { formatCell, formatRange } from "../../plugins/report/format.js";
import type { Comparison } from "../debate.js";
import type { Fit } from "../fit.js";
import type { Routing } from "../router.js";
import type { Score } from "../statistics.js";
import type { Judging } from "../tally/judge.js";
import { bar, clip, counted, percent, type ReportLimits, verdict } from "./words.js";

const LANDMARKS = [0.5, 0.8, 0.9, 1];

export function comparison(
  own: Score,
  { members, vote, versusVote, versusBest, ties, extraCalls }: Comparison,
): Block[] {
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

export function weights({ weights, rows, disputes }: Fit): Block[] {
  const title = `Weights fitted on ${counted(rows, "row")}, ${formatCell(disputes)} of them disputed`;
  const bars = Object.entries(weights).map(([label, value]) => ({ label, value }));
  return [
    { type: "heading", text: "Weights" },
    { type: "bar", title, bars },
  ];
}

export function routing(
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

export function judging({ agreement, kappa, unread, position }: Judging): Block[] {
  const figure = (label: string, { accuracy, interval }: Score, remark: string) => {
    return { label, value: percent(accuracy), note: `${formatRange(interval, "percent")}; ${remark}` };
  };
  const items = [
    { label: "Agreement", value: percent(agreement), note: `${counted(unread, "verdict")} unread` },
    { label: "Kappa", value: kappa, note: "0 is chance" },
    ...(position
      ? [
          figure("Same in both orders", position.consistency, "100% is best"),
          figure("Chose the first", position.first, "50% is unbiased"),
        ]
      : []),
  ];
  return [
    { type: "heading", text: "As a judge" },
    { type: "figures", items },
  ];
}
