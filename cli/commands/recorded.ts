import { isDeepStrictEqual } from "node:util";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { ApproveOptions, ListWaitsOptions, RunStatus, TraceNode } from "../../index.js";
import { type Json, parseJson } from "../../protocol/json.js";
import { asJson, oneLine, printable, printLine, printResult, styled, table } from "../print.js";
import { type CommonOptions, command, positiveInteger, storeCommand, withApp } from "../shared.js";
import { loginName, waitNote, waitTable } from "../waits.js";

type Options = CommonOptions & { json?: boolean; force?: boolean };

const STATUSES: RunStatus[] = ["queued", "running", "interrupted", "paused", "done", "failed", "cancelled"];
const KINDS = ["approval", "question", "timer"];
const LAZY = { lazy: true };

export function register(program: Command): void {
  const recorded = (usage: string, description: string) => storeCommand(program, usage, description);
  const force = new Option("--force", "go on even though the config or the code has changed");

  recorded("resume <id>", "go on with a run or a batch, without running any finished step again")
    .addOption(force)
    .action((id: string, options: Options) =>
      withApp(options, async (app, signal) => {
        const batch = await app.runs.batches.find(id);
        if (batch) {
          const { runBatch } = await import("../batch/index.js");
          return runBatch(
            app,
            { ...batch, json: options.json ?? batch.json, record: true, resume: { force: options.force } },
            signal,
          );
        }
        await printResult(await app.runs.resume(id, { force: options.force, signal }), options.json);
      }),
    );

  const by = new Option("--by <name>", "who decides (default: your login name)");

  recorded("approve <id>", "decide a pending approval, by its id or its run's, and go on with the run")
    .option("--reject", "refuse it")
    .option("--reason <text>", "why")
    .option("--edit <json>", "the input to use in place of the one that was asked for", json)
    .option("--all", "decide all that the run is waiting for")
    .addOption(by)
    .addOption(force)
    .action((id: string, { edit, by = loginName(), ...options }: Options & ApproveOptions & { edit?: Json }) =>
      withApp(options, async (app, signal) =>
        printResult(await app.runs.approve(id, { ...options, input: edit, by, signal }), options.json),
      ),
    );

  command(program, "answer <id> <value>")
    .description("answer a question, by its id or its run's, and go on with the run")
    .option("--nats <url>", "overrides the config's nats")
    .option("--json", "take the value as JSON if it is, and print JSON")
    .addOption(by)
    .addOption(force)
    .action((id: string, text: string, { by = loginName(), ...options }: Options & { by?: string }) =>
      withApp(options, async (app, signal) => {
        const [value, typed] = options.json && isJson(text) ? [json(text), false] : [text, true];
        await printResult(await app.runs.answer(id, value, { force: options.force, typed, by, signal }), options.json);
      }),
    );

  recorded("waits", "list what runs are waiting for, oldest first")
    .option("--decided", "list past decisions, newest first")
    .addOption(new Option("--kind <kind>", "by default, approvals and questions").choices(KINDS))
    .option("--user <id>", "only this user's")
    .option("--limit <n>", "how many", positiveInteger, 20)
    .option("--after <next>", "go on from an earlier page")
    .action((options: Options & ListWaitsOptions & { decided?: boolean }) =>
      withApp(
        options,
        async ({ runs }) => {
          const page = await (options.decided
            ? runs.decisions({ ...options, newestFirst: true })
            : runs.waits(options));
          await printLine(options.json ? asJson(page) : waitTable(page, options.decided === true));
        },
        LAZY,
      ),
    );

  recorded("replay <id>", "run it again offline, from the recorded model and tool replies").action(
    (id: string, options: Options) =>
      withApp(
        options,
        async (app, signal) => {
          const [{ agent, result: before }, result] = [await app.runs.get(id), await app.runs.replay(id, { signal })];
          if (!app.plugin(agent)?.coordinates)
            console.error(
              `"${printable(agent)}" is not a coordinator or a model agent, so this is its recorded reply.`,
            );
          if (before?.ok && result.ok && !isDeepStrictEqual(before.output, result.output))
            console.error("The output differs from the recorded one.");
          await printResult(result, options.json);
        },
        LAZY,
      ),
  );

  recorded("runs", "list recorded runs, the most lately active first")
    .option("--limit <n>", "how many", positiveInteger, 20)
    .addOption(new Option("--status <status>", "only these").choices(STATUSES))
    .action((options: Options & { limit: number; status?: RunStatus }) =>
      withApp(
        options,
        async (app) => {
          const { runs } = await app.runs.list(options);
          if (options.json) return printLine(asJson(runs));
          const rows = runs.map(({ id, status, agent, startedAt, endedAt, input }) => [
            ...[id, status, agent, new Date(startedAt).toISOString().slice(0, 19).replace("T", " ")],
            ...[endedAt ? milliseconds(endedAt - startedAt) : "", oneLine(input, 40)],
          ]);
          await printLine(table(["RUN", "STATUS", "AGENT", "STARTED (UTC)", "TOOK", "INPUT"], rows));
        },
        LAZY,
      ),
    );

  recorded("trace <id>", "print a run's calls as a tree, with timings and tokens").action(
    (id: string, options: Options) =>
      withApp(
        options,
        async (app) => {
          const trace = await app.runs.trace(id);
          await printLine(options.json ? asJson(trace) : tree(trace, "", "").join("\n"));
        },
        LAZY,
      ),
  );

  command(program, "forget")
    .description("delete a recorded run, or all that is stored about a conversation or a user")
    .addOption(new Option("--run <id>", "this run").conflicts(["user", "conversation"]))
    .option("--conversation <id>", "this conversation's memory and runs")
    .option("--user <id>", "this user's memory and runs")
    .option("--nats <url>", "overrides the config's nats")
    .action((options: Options & { run?: string; user?: string; conversation?: string }) =>
      withApp(options, (app) => (options.run === undefined ? app.forget(options) : app.runs.delete(options.run))),
    );
}

function json(text: string): Json {
  try {
    return parseJson(text);
  } catch (error) {
    throw new InvalidArgumentError(`It must be JSON: ${(error as Error).message}`);
  }
}

function isJson(text: string): boolean {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

function tree(node: TraceNode, lead: string, indent: string): string[] {
  const { plugin, label, duration, usage, error, waits = [], children } = node;
  const tokens =
    usage && usage.inputTokens + usage.outputTokens > 0 && `${usage.inputTokens} in, ${usage.outputTokens} out`;
  const facts = [duration === undefined ? "unfinished" : milliseconds(duration), tokens].filter(Boolean).join(", ");
  const name = printable(label && label !== plugin ? `${plugin} (${label})` : plugin);
  const fault = error ? ` ${styled("red", error.code)} ${oneLine(error.message, 100)}` : "";
  const notes = waits.map((wait) => `${indent}${children.length ? "│" : " "}  ${styled("dim", waitNote(wait))}`);
  const branches = children.flatMap((child, i) =>
    i === children.length - 1
      ? tree(child, `${indent}└─ `, `${indent}   `)
      : tree(child, `${indent}├─ `, `${indent}│  `),
  );
  return [`${lead}${name}  ${styled("dim", facts)}${fault}`, ...notes, ...branches];
}

function milliseconds(ms: number): string {
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}
