import type { Block, BlockOf, Report } from "../../plugins/report/document.js";
import { formatCell, formatRange } from "../../plugins/report/format.js";
import type { Usage } from "../../protocol/plugin/context.js";
import type { AgentResult } from "../tally/agent.js";
import type { BaselineResult } from "../tally/baseline.js";
import type { Evaluation } from "../tally/evaluation.js";
import { describeFailures } from "../tally/members.js";
import { comparison, judging, routing, weights } from "./modes.js";
import { bar, clip, counted, percent, type ReportLimits, verdict } from "./words.js";

const tokensOf = ({ inputTokens, outputTokens }: Usage) => inputTokens + outputTokens;

/** Builds the report of an evaluation, which the terminal, the Markdown summary and the HTML page show. */
export function reportOf(evaluation: Evaluation, file: string, limits: ReportLimits): Report {
  const { rows, trials, agents, fit, baseline = [], judge } = evaluation;
  const all = agents ?? [evaluation];
  const repeats = judge?.position ? ", in both orders" : `, ${counted(trials, "trial")} each`;
  return {
    title: `Evaluation of ${all.map(({ agent }) => agent).join(", ")}`,
    subtitle: `${counted(rows, "row")} of ${file}${trials > 1 ? repeats : ""}`,
    blocks: [
      ...(agents ? sideBySide(agents) : []),
      ...all.flatMap((result, i): Block[] => [
        ...(agents ? [{ type: "heading", text: `Agent ${result.agent}` } as const] : []),
        figures(result),
        ...(result.failingMembers ?? []).map(
          (each): Block => ({ type: "text", text: `The ${describeFailures(each)}` }),
        ),
        ...breakdowns(result),
        ...baseline.filter(({ agent }) => agent === result.agent).flatMap((gate) => sinceBaseline(gate, limits)),
        ...(result.judge ? judging(result.judge) : []),
        ...(result.debate ? comparison(result, result.debate) : []),
        ...(result.router ? routing(result.router, limits) : []),
        ...(fit && i === 0 ? weights(fit) : []),
        ...mistakes(result, limits),
      ]),
    ],
  };
}

function figures({
  accuracy,
  interval,
  correct,
  failed,
  unscored,
  calls,
  callsPerRow,
  usage,
  latency,
}: AgentResult): Block {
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
  if (cost !== undefined) items.push({ label: "Cost", value: cost, note: "in all" });
  if (unscored) items.push({ label: "Unscored", value: unscored, note: "a scorer failed" });
  return { type: "figures", items };
}

/** What an answer costs, in the best measure that the agents report. */
function priceOf(agents: AgentResult[]): { label: string; of(agent: AgentResult): number } {
  const answers = ({ total, unscored }: AgentResult) => total + unscored;
  if (agents.some(({ usage }) => usage.cost)) {
    return { label: "Cost a row", of: (agent) => (agent.usage.cost ?? 0) / answers(agent) };
  }
  if (agents.some(({ usage }) => tokensOf(usage))) {
    return { label: "Tokens a row", of: (agent) => tokensOf(agent.usage) / answers(agent) };
  }
  return { label: "Mean ms", of: ({ latency }) => latency.mean };
}

function sideBySide(agents: NonNullable<Evaluation["agents"]>): Block[] {
  const price = priceOf(agents);
  const verdicts = agents.flatMap(({ agent, versusFirst }): Block[] =>
    versusFirst ? [{ type: "text", text: `${agent}: ${verdict(agents[0]?.agent ?? "", versusFirst)}` }] : [],
  );
  return [
    {
      type: "table",
      title: "Side by side",
      columns: ["Agent", { label: "Accuracy", format: "percent" }, "95% interval", price.label, "Median ms"],
      rows: agents.map((each) => {
        return [each.agent, each.accuracy, formatRange(each.interval, "percent"), price.of(each), each.latency.p50];
      }),
    },
    ...verdicts,
    {
      type: "line",
      title: "Accuracy against cost",
      x: { label: price.label },
      y: { label: "Accuracy", format: "percent" },
      series: agents.map((each) => ({ name: each.agent, points: [[price.of(each), each.accuracy]] })),
    },
  ];
}

function breakdowns({ scorers, passes, groups }: AgentResult): Block[] {
  const blocks: Block[] = [];
  if (scorers.some(({ name }) => name !== "answer" && name !== "label")) {
    blocks.push({
      type: "table",
      title: "Scorers, with their own cost",
      columns: ["Scorer", { label: "Passed", format: "percent" }, "Mean score", "Errors", "Tokens", "Cost"],
      rows: scorers.map(({ name, accuracy, mean, failed, usage }) => {
        return [name, accuracy, mean, failed, tokensOf(usage), usage.cost ?? null];
      }),
    });
  }
  if (passes) {
    const cell = ({ accuracy, interval }: (typeof passes)[number]["any"]) =>
      `${percent(accuracy)} (${formatRange(interval, "percent")})`;
    blocks.push({
      type: "table",
      title: "Of k trials, with 95% intervals",
      columns: ["k", "Any is right (pass@k)", "All are right (pass^k)"],
      rows: passes.map(({ k, any, all }) => [String(k), cell(any), cell(all)]),
    });
  }
  if (groups) {
    const bars = groups.map((group) => bar(`${group.name || "(none)"} (${formatCell(group.total)})`, group));
    blocks.push({ type: "bar", title: "Accuracy by group, with 95% intervals", format: "percent", bars });
  }
  return blocks;
}

function sinceBaseline(gate: BaselineResult, limits: ReportLimits): Block[] {
  const { changed, gained, lost, unmatched, regressed } = gate;
  const rest = unmatched ? ` ${counted(unmatched, "row")} had no match in it.` : "";
  const blocks: Block[] = [
    { type: "heading", text: "Since the baseline" },
    { type: "text", text: `${regressed ? "Regression. " : ""}${verdict("the baseline", gate)}${rest}` },
  ];
  const rows = changed.slice(0, limits.changes).map(({ line, input, expected, got, correct }) => {
    return [String(line), correct ? "right" : "wrong", ...[input, expected, got].map((cell) => clip(cell, limits))];
  });
  const title = `${formatCell(rows.length)} of ${counted(gained + lost, "row")} that changed`;
  if (rows.length) blocks.push({ type: "table", title, columns: ["Line", "Now", "Input", "Expected", "Got"], rows });
  return blocks;
}

function mistakes({ mistakes, total, correct }: AgentResult, limits: ReportLimits): Block[] {
  const shown = mistakes.slice(0, limits.rows);
  const hasReasons = shown.some(({ reason }) => reason);
  // The end of a message is often its cause.
  const whole = { ...limits, characters: 300 };
  const rows = shown.map(({ line, input, expected, got = null, error, reason = "" }) => [
    String(line),
    clip(input, limits),
    clip(expected, limits),
    error ? clip(`${error.code}: ${error.message}`, whole) : clip(got, limits),
    ...(hasReasons ? [reason && clip(reason, whole)] : []),
  ]);
  if (rows.length === 0) return [];
  const title = `${rows.length} of ${counted(total - correct, "mistake")}`;
  return [
    { type: "heading", text: "Mistakes" },
    { type: "table", title, columns: ["Line", "Input", "Expected", "Got", ...(hasReasons ? ["Why"] : [])], rows },
  ];
}
