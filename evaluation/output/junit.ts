import { html, type Markup } from "../../plugins/report/markup.js";
import { cellText } from "../../plugins/scorers/cells.js";
import { readResults } from "../run/lines.js";
import { gotOf, reasonOf } from "../tally/agent.js";
import type { Evaluation } from "../tally/evaluation.js";
import type { EvaluatedRow } from "../types.js";

/** XML 1.0 cannot hold these, even escaped. */
const NOT_XML = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

const xml = ({ source }: Markup) => `${source.replace(NOT_XML, "\ufffd")}\n`;

function testCase(row: EvaluatedRow, trials: number): Markup {
  const { agent, line, trial, input, expected, error, correct, latency = 0 } = row;
  const name = `line ${line}${trials > 1 ? `, trial ${trial}` : ""}: ${cellText(input).slice(0, 80)}`;
  const gap = `expected ${cellText(expected)}\ngot ${cellText(gotOf(row))}`;
  const outcome = error
    ? html`<error type="${error.code}" message="${error.message}"/>`
    : correct === null
      ? html`<skipped message="${reasonOf(row)}"/>`
      : !correct && html`<failure message="${reasonOf(row) ?? "wrong answer"}">${gap}</failure>`;
  return html`<testcase classname="${agent}" name="${name}" time="${(latency / 1000).toFixed(3)}">${outcome}</testcase>`;
}

/** JUnit XML, with a suite whose only test is the gate, and one for each agent's rows in `file`. */
export async function* junitOf(evaluation: Evaluation, file: string): AsyncGenerator<string> {
  const { agents = [evaluation], trials, passed, problems } = evaluation;
  const failure = !passed && html`<failure message="${problems.join("; ")}"/>`;
  yield xml(html`<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="conclave eval">
<testsuite name="gate" tests="1" failures="${Number(!passed)}" errors="0">
<testcase classname="gate" name="the evaluation passes">${failure}</testcase>
</testsuite>`);
  for (const { agent, total, correct, failed, unscored } of agents) {
    const counts = html`failures="${total - correct - failed}" errors="${failed}" skipped="${unscored}"`;
    yield xml(html`<testsuite name="${agent}" tests="${total + unscored}" ${counts}>`);
    for await (const rows of readResults(file)) {
      for (const row of rows) if (row.agent === agent) yield xml(testCase(row, trials));
    }
    yield "</testsuite>\n";
  }
  yield "</testsuites>\n";
}
