import { type Command, InvalidArgumentError } from "commander";
import type { EvalOptions } from "../eval/command.js";
import { command, positiveInteger } from "../shared.js";

export function register(program: Command): void {
  command(program, "eval <rows>")
    .description("score an agent on the rows of a CSV, JSON, YAML or XLSX file")
    .requiredOption("--expect <column>", "the column with the right answer, or a router's right label")
    .option("--field <column>", "the column with the input (default: the whole row, without the right answer)")
    .option("--agent <name>", "the agent to score (default: the config's entry)")
    .option("--conversation-field <column>", "rows that share its value run in order, in one fresh conversation")
    .option("--concurrency <n>", "rows or conversations at a time", positiveInteger, 16)
    .option("--exact", "compare outputs as they are, without extracting and normalising the answer")
    .option("--min <score>", "exit with 1 if the accuracy is lower, as in 0.9 or 90%", share)
    .option("--fit <rows>", "for a debate: learn weights on these rows, then score with them and early stopping")
    .option("--no-compare", "for a debate: do not score each member and the plain vote")
    .option("--target-accuracy <score>", "for a router: what the suggested threshold must reach", share, 0.98)
    .option("--report <file>", "write the results and their plots as one HTML file")
    .option("--json", "print the results as JSON")
    .action(async (rows: string, options: EvalOptions) => (await import("../eval/command.js")).runEval(rows, options));
}

function share(text: string): number {
  const value = Number(/^\d*\.?\d+%?$/.test(text) ? text.replace("%", "e-2") : Number.NaN);
  if (!(value <= 1)) throw new InvalidArgumentError("It must be from 0 to 1, or a percentage such as 90%.");
  return value;
}
