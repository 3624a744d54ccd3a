import { type Command, InvalidArgumentError } from "commander";
import type { ExportOptions } from "../../evaluation/index.js";
import type { EvalOptions } from "../eval/command.js";
import { asJson, printLine } from "../print.js";
import { type CommonOptions, command, positiveInteger, withApp } from "../shared.js";

export function register(program: Command): void {
  command(program, "eval <rows>")
    .description("score agents on the rows of a CSV, JSON, YAML or XLSX file")
    .option("--expect <column>", "the column with the right answer, or a router's right label")
    .option("--field <column>", "the column with the input (default: the whole row, without the right answer)")
    .option("--agent <name>", "the agent to score (default: the config's entry); repeat it to compare several", collect)
    .option(
      "--scorer <name>",
      "a built-in, a plugin or a file, as in 'number:{tolerance: 0.1}'; may be repeated",
      collect,
    )
    .option("--trials <n>", "run each row this often, for pass@k and pass^k", positiveInteger)
    .option("--by <column>", "also score each of its values apart")
    .option("--conversation-field <column>", "rows that share its value run in order, in one fresh conversation")
    .option("--approve-field <column>", "the column that says yes or no to the run's approvals")
    .option("--make-approved-calls", "a yes makes the real call, once for each agent and trial")
    .option("--answer-field <column>", "the column with the answers to the run's questions")
    .option("--concurrency <n>", "rows or conversations at a time", positiveInteger, 16)
    .option("--exact", "compare outputs as they are, without extracting and normalising the answer")
    .option("--min <score>", "exit with 1 if the accuracy is lower, as in 0.9 or 90%", share)
    .option("--baseline <file>", "exit with 1 on a loss beyond chance since this earlier --out file")
    .option("--margin <score>", "with --baseline: exit with 1 only on a loss greater than this", share)
    .option("--judge", "the agent is a judge: measure its verdicts against the labels")
    .option("--pairwise <first,second>", "the agent judges the answers in two columns, in both orders", pair)
    .option("--fit <rows>", "for a debate: learn weights on these rows, then score with them and early stopping")
    .option("--no-compare", "for a debate: do not score each member and the plain vote")
    .option("--target-accuracy <score>", "for a router: what the suggested threshold must reach", share, 0.98)
    .option("--resume", "go on with the latest evaluation that had these rows and options")
    .option("--rescore", "the rows are an earlier --out file: score them again, and run no agent")
    .option("--no-record", "keep finished rows, but not each call")
    .option("--out <file>", "write every row with its scores, as JSONL")
    .option("--report <file>", "write the results, their plots and every row as one HTML file")
    .option("--junit <file>", "write JUnit XML")
    .option("--markdown <file>", "write a summary in Markdown")
    .option("--json", "print the results as JSON")
    .action(async (rows: string, options: EvalOptions) => (await import("../eval/command.js")).runEval(rows, options));

  command(program, "cases")
    .description("print recorded runs as JSONL rows for eval")
    .option("--agent <name>", "only this agent's")
    .option("--corrections", "only the messages that staff have corrected")
    .option("--limit <n>", "the latest this many (default: 1000 runs, or all corrections)", positiveInteger)
    .option("--nats <url>", "overrides the config's nats")
    .action((options: CommonOptions & ExportOptions) =>
      withApp(
        options,
        async (app) => {
          const { exportCases } = await import("../../evaluation/export.js");
          for await (const each of exportCases(app, options)) await printLine(asJson(each));
        },
        { lazy: true },
      ),
    );
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function pair(text: string): string[] {
  const columns = text.split(",").map((column) => column.trim());
  if (columns.length !== 2 || columns.includes(""))
    throw new InvalidArgumentError("It must be two columns, as in a,b.");
  return columns;
}

function share(text: string): number {
  const value = Number(/^\d*\.?\d+%?$/.test(text) ? text.replace("%", "e-2") : Number.NaN);
  if (!(value <= 1)) throw new InvalidArgumentError("It must be from 0 to 1, or a percentage such as 90%.");
  return value;
}
