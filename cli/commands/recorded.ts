import { isDeepStrictEqual } from "node:util";
import { type Command, Option } from "commander";
import type { RunStatus, TraceNode } from "../../index.js";
import { asJson, oneLine, printable, printLine, printResult, styled, table } from "../print.js";
import { type CommonOptions, command, positiveInteger, withApp } from "../shared.js";

type Options = CommonOptions & { json?: boolean; force?: boolean };

const STATUSES: RunStatus[] = ["queued", "running", "interrupted", "paused", "done", "failed", "cancelled"];
const LAZY = { lazy: true };

export function register(program: Command): void {
  const recorded = (usage: string, description: string) =>
    command(program, usage)
      .description(description)
      .option("--nats <url>", "overrides the config's nats")
      .option("--json", "print JSON");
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

  recorded("approve <id>", "decide a pending approval, by its id or its run's, and go on with the run")
    .option("--reject", "refuse it")
    .option("--reason <text>", "why")
    .option("--all", "decide all that the run is waiting for")
    .addOption(force)
    .action((id: string, options: Options & { reject?: boolean; reason?: string; all?: boolean }) =>
      withApp(options, async (app, signal) =>
        printResult(await app.runs.approve(id, { ...options, signal }), options.json),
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

function tree(node: TraceNode, lead: string, indent: string): string[] {
  const { plugin, label, duration, usage, error, children } = node;
  const tokens =
    usage && usage.inputTokens + usage.outputTokens > 0 && `${usage.inputTokens} in, ${usage.outputTokens} out`;
  const facts = [duration === undefined ? "unfinished" : milliseconds(duration), tokens].filter(Boolean).join(", ");
  const name = printable(label && label !== plugin ? `${plugin} (${label})` : plugin);
  const fault = error ? ` ${styled("red", error.code)} ${oneLine(error.message, 100)}` : "";
  const branches = children.flatMap((child, i) =>
    i === children.length - 1
      ? tree(child, `${indent}└─ `, `${indent}   `)
      : tree(child, `${indent}├─ `, `${indent}│  `),
  );
  return [`${lead}${name}  ${styled("dim", facts)}${fault}`, ...branches];
}

function milliseconds(ms: number): string {
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}
