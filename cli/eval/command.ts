import { access, constants, mkdir, stat, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { type Evaluation, type EvaluationSettings, evaluate, Runner, reportOf } from "../../evaluation/index.js";
import { formatCell } from "../../plugins/report/format.js";
import { renderHtml } from "../../plugins/report/html.js";
import { ConclaveError } from "../../protocol/errors.js";
import { asJson, printable, printLine } from "../print.js";
import { type CommonOptions, withApp } from "../shared.js";
import { renderText, showProgress } from "./terminal.js";

export type EvalOptions = CommonOptions &
  EvaluationSettings & { concurrency: number; min?: number; report?: string; json?: boolean };

const ON_PAGE = { rows: 25, characters: 200 };
const ON_TERMINAL = { rows: 5, characters: 40 };

export async function runEval(file: string, options: EvalOptions): Promise<void> {
  const { concurrency, min, report, json } = options;
  if (report) await prepareReport(report, [file, options.fit, options.config]);
  const evaluation = await withApp(options, (app, stop) =>
    evaluate(new Runner(app, concurrency, stop, showProgress), file, options),
  );
  const { accuracy, correct, total, failed, fit } = evaluation;
  const source = file === "-" ? "standard input" : basename(file);

  if (json) await printLine(asJson(evaluation));
  else {
    await printLine(renderText(reportOf(evaluation, source, ON_TERMINAL)));
    if (fit) await printLine(`\n# To keep these weights, put this in the debate:\n${printable(fit.yaml.trimEnd())}`);
  }
  if (report) await writeFile(report, renderHtml(reportOf(evaluation, source, ON_PAGE)));
  warn(evaluation);

  if (min === undefined ? failed === 0 : accuracy >= min) return;
  const shortfall = `${correct} of ${total} correct is below the minimum of ${formatCell(min ?? 0, "percent")}`;
  console.error(min === undefined ? `${failed} of ${total} rows failed` : shortfall);
  process.exitCode = 1;
}

/** Finds out before any call is paid for whether the report can be written. */
async function prepareReport(report: string, inputs: (string | undefined)[]): Promise<void> {
  const identify = (path = "") => stat(path, { bigint: true }).catch(() => undefined);
  try {
    const existing = await identify(report);
    if (existing?.isDirectory()) throw new Error("it is a folder");
    for (const input of await Promise.all(inputs.map(identify))) {
      if (input && input.ino === existing?.ino && input.dev === existing.dev)
        throw new Error("it is one of the inputs");
    }
    await mkdir(dirname(report), { recursive: true });
    await access(existing ? report : dirname(report), constants.W_OK);
  } catch (error) {
    throw new ConclaveError("INVALID_INPUT", `cannot write the report to ${report}: ${(error as Error).message}`);
  }
}

function warn({ fit, total }: Evaluation): void {
  if (fit?.overlap) {
    console.error(`${fit.overlap} of the ${total} scored rows were also fitted on, which flatters the score`);
  }
  if (fit?.disputes === 0) {
    console.error("on no fitted row was one member right and another wrong, so all have the same weight");
  }
}
