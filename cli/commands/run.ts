import { type Command, Option } from "commander";
import type { Conclave } from "../../index.js";
import { newRunId } from "../../protocol/call/run-id.js";
import { inputFromText } from "../../server/text-input.js";
import { readInput, readMessage } from "../input.js";
import { printNote, printResult } from "../print.js";
import { type CommonOptions, command, positiveInteger, requireAgent, withApp } from "../shared.js";
import { withoutRepeatedFailures } from "../start-failures.js";

interface Options extends CommonOptions {
  input?: string;
  attach?: string[];
  agent?: string;
  conversation?: string;
  user?: string;
  runId?: string;
  json?: boolean;
  record: boolean;
  batch?: string;
  field?: string;
  concurrency?: number;
  out?: string;
}

const DEFAULT_CONCURRENCY = 16;

export function register(program: Command): void {
  command(program, "run [text]")
    .description("run an agent once, or once for each row of a file")
    .option("--input <file>", "take the input from a JSON file; - is stdin")
    .addOption(
      new Option("--attach <file>", "send an image or another file with TEXT; may be repeated")
        .argParser((file, earlier: string[] = []) => [...earlier, file])
        .conflicts(["input", "batch"]),
    )
    .option("--agent <name>", "the agent to run, in place of the config's entry")
    .option("--conversation <id>", "continue this conversation")
    .option("--user <id>", "whose run it is")
    .option("--run-id <id>", "name the run or batch; an id that has run before is not run twice")
    .option("--json", "print each Result as a line of JSON")
    .option("--no-record", "keep no journal, so that it cannot be resumed or traced")
    .option("--nats <url>", "overrides the config's nats")
    .addOption(
      new Option("--batch <rows>", "a CSV, JSON, YAML or XLSX file with one run in each row; - is stdin").conflicts(
        "input",
      ),
    )
    .option("--field <name>", "with --batch: the column to use as input, in place of the whole row")
    .option("--concurrency <n>", `with --batch: rows at a time (default: ${DEFAULT_CONCURRENCY})`, positiveInteger)
    .option("--out <file>", "with --batch: write the Results here, as JSONL")
    .action(async (text: string | undefined, options: Options, self: Command) => {
      const { agent, conversation, user, json, batch, field, out, concurrency = DEFAULT_CONCURRENCY } = options;
      const record = options.record ? undefined : false;
      if (batch !== undefined) {
        if (text !== undefined) self.error("error: give TEXT or --batch, not both");
        const { runBatch } = await import("../batch/index.js");
        const settings = {
          id: options.runId,
          file: batch,
          field,
          agent,
          conversation,
          user,
          concurrency,
          out,
          json,
          record,
        };
        return withApp(options, (app, stop) => runBatch(app, settings, stop));
      }
      const stray = (["field", "concurrency", "out"] as const).find((key) => options[key] !== undefined);
      if (stray) self.error(`error: --${stray} goes with --batch`);
      const given = options.attach ? await readMessage(text, options.attach) : await readInput(text, options.input);
      const logTo = withoutRepeatedFailures();
      const run = async (app: Conclave, signal: AbortSignal) => {
        await requireAgent(app, agent);
        // An agent that cannot be described says why in its Result.
        const describe = (name = agent ?? app.entry) => app.describe(name).catch(() => ({ name }));
        const input =
          typeof given === "string" && options.input === undefined ? await inputFromText(given, describe) : given;
        const { runId = newRunId() } = options;
        // The run's id is printed before it starts, since a run that is killed cannot say how to resume it.
        if (record ?? app.records) printNote(`run ${runId}`);
        const result = await app.run(input, { agent, conversation, user, runId, signal, record });
        logTo.flush(result);
        await printResult(result, json);
      };
      await withApp(options, run, { logTo }).finally(() => logTo.flush());
    });
}
