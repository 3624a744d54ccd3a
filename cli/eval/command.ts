import { accessSync, constants } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { parse } from "yaml";
import { evaluate } from "../../evaluation/evaluate.js";
import type { EvaluateOptions, Evaluation, ScorerSpec } from "../../evaluation/index.js";
import { explorerOf } from "../../evaluation/output/explorer.js";
import { junitOf } from "../../evaluation/output/junit.js";
import { reportOf } from "../../evaluation/output/report.js";
import { prepareOutput } from "../../evaluation/plan.js";
import { evaluationsIn } from "../../orchestrator/runs/evaluations.js";
import { renderHtml } from "../../plugins/report/html.js";
import { renderMarkdown } from "../../plugins/report/markdown.js";
import { ConclaveError } from "../../protocol/errors.js";
import { asJson, printable, printLine } from "../print.js";
import { type CommonOptions, withApp } from "../shared.js";
import { renderText, showProgress } from "./terminal.js";

export type EvalOptions = CommonOptions &
  EvaluateOptions & { scorer?: string[]; report?: string; junit?: string; markdown?: string; json?: boolean };

/** The page lists all mistakes and confusions itself. */
const ON_PAGE = { rows: 0, changes: 2000, characters: 200 };
const IN_SUMMARY = { rows: 10, changes: 50, characters: 100 };
const ON_TERMINAL = { rows: 5, changes: 20, characters: 40 };

export async function runEval(file: string, options: EvalOptions): Promise<void> {
  await prepareOutputs(file, options);
  const dir = evaluationsIn(dirname(options.config));
  if (isWritable(dir)) return evaluateIn(dir, file, options);
  // A project on a read-only disk can be evaluated, though not resumed.
  const scratch = await mkdtemp(join(tmpdir(), "conclave-eval-"));
  await evaluateIn(scratch, file, options).finally(() => rm(scratch, { recursive: true, force: true }));
}

/** Whether the folder is writable, or else the nearest above it that exists. */
function isWritable(dir: string): boolean {
  try {
    accessSync(dir, constants.W_OK);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT" && isWritable(dirname(dir));
  }
}

async function evaluateIn(dir: string, file: string, options: EvalOptions): Promise<void> {
  const { report, junit, markdown, json } = options;
  const settings = { ...options, scorers: options.scorer?.map(readScorer), onProgress: showProgress };
  const evaluation = await withApp(options, (app, signal) => evaluate(app, file, { ...settings, dir, signal })).catch(
    (error: ConclaveError) => {
      if (error.code === "CANCELLED") console.error("To go on from here, run the same command with --resume");
      throw error;
    },
  );
  const { fit, out = "", problems } = evaluation;
  const source = file === "-" ? "standard input" : basename(file);

  if (json) await printLine(asJson(evaluation));
  else {
    await printLine(renderText(reportOf(evaluation, source, ON_TERMINAL)));
    if (fit) await printLine(`\n# To keep these weights, put this in the debate:\n${printable(fit.yaml.trimEnd())}`);
  }
  if (report)
    await writeFile(report, renderHtml(reportOf(evaluation, source, ON_PAGE), await explorerOf(evaluation, out)));
  if (junit) await writeFile(junit, junitOf(evaluation, out));
  if (markdown) {
    const summary = reportOf(evaluation, source, IN_SUMMARY);
    summary.blocks.unshift({ type: "text", text: problems.length ? `Failed: ${problems.join("; ")}` : "Passed" });
    await writeFile(markdown, renderMarkdown(summary));
  }
  warn(evaluation);
  for (const problem of problems) console.error(printable(problem));
  if (problems.length) process.exitCode = 1;
}

async function prepareOutputs(file: string, options: EvalOptions): Promise<void> {
  const { out, report, junit, markdown, fit, config, baseline } = options;
  const outputs = { "the rows": out, "the report": report, "the JUnit XML": junit, "the summary": markdown };
  const taken = new Set<string>();
  for (const [what, path] of Object.entries(outputs)) {
    if (path === undefined) continue;
    if (taken.has(resolve(path))) throw new ConclaveError("INVALID_INPUT", `${path} is named for two outputs`);
    taken.add(resolve(path));
    await prepareOutput(what, path, [file, fit, config, baseline]);
  }
}

/** Reads `NAME`, or `NAME:{settings}` in YAML. `name` and `expect` are the evaluation's, and the rest the scorer's. */
function readScorer(text: string): ScorerSpec {
  const [, use = text, written] = /^(.*?):\s*(\{.*)$/s.exec(text) ?? [];
  if (written === undefined) return { use };
  try {
    const { name, expect, ...config } = parse(written) as Record<string, unknown>;
    return { use, name: name?.toString(), expect: expect?.toString(), config };
  } catch (error) {
    throw new ConclaveError(
      "INVALID_INPUT",
      `cannot read the settings of the scorer ${use}: ${(error as Error).message}`,
    );
  }
}

function warn({ fit, rows }: Evaluation): void {
  if (fit?.overlap) {
    console.error(`${fit.overlap} of the ${rows} scored rows were also fitted on, which flatters the score`);
  }
  if (fit?.disputes === 0) {
    console.error("on no fitted row was one member right and another wrong, so all have the same weight");
  }
}
