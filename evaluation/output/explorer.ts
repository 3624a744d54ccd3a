import { formatCell } from "../../plugins/report/format.js";
import type { Appendix } from "../../plugins/report/html.js";
import { html, Markup } from "../../plugins/report/markup.js";
import { cellText } from "../../plugins/scorers/cells.js";
import type { Json } from "../../protocol/json.js";
import { readResults } from "../run/lines.js";
import { type AgentResult, gotOf, reasonOf } from "../tally/agent.js";
import type { Evaluation } from "../tally/evaluation.js";
import type { EvaluatedRow } from "../types.js";
import { explorerScript } from "./explorer-script.js";
import { counted, percent } from "./words.js";

/** The characters of JSON that a page holds for right answers, and as many for the rest. */
const BUDGET = 25e6;
const MAX_CELL = 4000;
/** A column with more values than this is searched, not chosen from. */
const MAX_CHOICES = 2000;

function text(value: Json): string {
  const whole = cellText(value);
  return whole.length > MAX_CELL ? `${whole.slice(0, MAX_CELL / 2)} … ${whole.slice(-MAX_CELL / 2)}` : whole;
}

function shown(row: EvaluatedRow, { agents, trials }: Evaluation) {
  const { line, agent, trial, input, expected, error, correct, confidence } = row;
  return {
    line,
    agent,
    place: [agents ? agent : [], trials > 1 ? `trial ${trial}` : []].flat().join(", "),
    outcome: error ? "failed" : correct === null ? "unscored" : correct ? "right" : "wrong",
    confidence: confidence === undefined ? undefined : `${percent(confidence)} sure`,
    input: text(input),
    expected: text(expected),
    got: text(error ? `${error.code}: ${error.message}` : gotOf(row)),
    reason: reasonOf(row),
  };
}

function select(id: string, all: string, values: string[], chosen?: string): Markup {
  const options = values.map((value) => {
    return html`<option value="=${value}"${value === chosen && html` selected`}>${value.slice(0, 60) || "(none)"}</option>`;
  });
  return html`<select id="${id}" aria-label="${id}"><option value="">${all}</option>${options}</select>`;
}

/** A label such as `card_arrival` may break after an underscore. */
function breakable(label: string): Markup[] {
  return (label || "(none)").split(/(?<=_)/).map((part) => html`${part}<wbr>`);
}

function confusions({ agent, router }: AgentResult): Markup[] {
  const lines = (router?.confusions ?? []).map(
    ({ expected, got, rows }) => html`<tr><td>${breakable(expected)}</td>
<td><button data-agent="${agent}" data-expected="${expected}" data-got="${got}">${breakable(got)}</button></td>
<td class="number">${formatCell(rows)}</td></tr>`,
  );
  const figure = html`<figure><figcaption>Confusions of ${agent}, each leading to its messages</figcaption>
<div class="scroll"><table style="table-layout: fixed; overflow-wrap: anywhere">
<thead><tr><th>Expected</th><th>Got</th><th class="number" style="width: 4.5em">Rows</th></tr></thead>
<tbody>${lines}</tbody></table></div></figure>`;
  return lines.length ? [figure] : [];
}

/** The part of the HTML report that lists and filters every row of `file`. */
export async function explorerOf(evaluation: Evaluation, file: string): Promise<Appendix> {
  const data: string[] = [];
  const choices = { expected: new Set<string>(), got: new Set<string>() };
  const spent = { right: 0, other: 0 };
  let omitted = 0;
  for await (const rows of readResults(file)) {
    for (const row of rows) {
      const kind = row.correct ? "right" : "other";
      if (spent[kind] > BUDGET) {
        omitted++;
        continue;
      }
      const cells = shown(row, evaluation);
      // With no "<", nothing in the data can end the element that holds it.
      const json = JSON.stringify(cells).replaceAll("<", "\\u003c");
      spent[kind] += json.length;
      data.push(json);
      for (const name of ["expected", "got"] as const)
        if (choices[name].size <= MAX_CHOICES) choices[name].add(cells[name]);
    }
  }
  const agents = evaluation.agents?.map(({ agent }) => agent);
  const columns = Object.entries(choices).filter(([, values]) => values.size <= MAX_CHOICES);
  const content = html`<h2>Rows</h2>${(evaluation.agents ?? [evaluation]).map(confusions)}
${omitted > 0 && html`<p>${counted(omitted, "row")} did not fit in this page. The file of --out has them all.</p>`}
<figure><figcaption id="count" role="status">Scripts are off, so the rows cannot be listed</figcaption>
<div class="filters">${agents && select("agent", "Any agent", agents)}
${select("outcome", "Any outcome", ["mistakes", "right", "wrong", "failed", "unscored"], spent.other ? "mistakes" : undefined)}
${columns.map(([name, values]) => select(name, name === "got" ? "Got anything" : "Expected anything", [...values].sort()))}
<input id="search" type="search" placeholder="Search" aria-label="Search"></div>
<table class="rows"><thead><tr><th>Line</th><th style="width: 8em">Outcome</th><th>Input</th>
<th style="width: 22%">Expected</th><th style="width: 24%">Got</th></tr></thead>
<tbody id="rows"></tbody></table><button id="more" hidden>Show more</button></figure>
<script type="application/json" id="data">${new Markup(`[${data.join(",\n")}]`)}</script>`;
  return { content, script: explorerScript };
}
