import type { Command } from "commander";
import type { Conclave, Corrections } from "../../index.js";
import { asJson, oneLine, printLine, table } from "../print.js";
import { type CommonOptions, command, withApp } from "../shared.js";

type Options = CommonOptions & { router?: string; json?: boolean; remove?: string };

async function correctionsOf(app: Conclave): Promise<Corrections> {
  return new (await import("../../index.js")).Corrections(app);
}

export function register(program: Command): void {
  const shared = (usage: string, description: string) =>
    command(program, usage)
      .description(description)
      .option("--router <name>", "only this router")
      .option("--nats <url>", "overrides the config's nats");

  shared("correct <run> <label>", "say what label a recorded run should have had; its router learns from that")
    .option("--json", "print JSON")
    .action((run: string, label: string, options: Options) =>
      withApp(options, async (app) => {
        const added = await (await correctionsOf(app)).add(run, label, { router: options.router });
        await printLine(options.json ? asJson(added) : `${oneLine(added.text, 60)} -> ${oneLine(added.label, 60)}`);
      }),
    );

  shared("corrections", "list, export or remove corrections")
    .option("--json", "print JSONL, which `examples` and `eval` can read")
    .option("--remove <id>", "remove this correction, or those of this run")
    .action((options: Options) =>
      withApp(
        options,
        async (app) => {
          const corrections = await correctionsOf(app);
          if (options.remove !== undefined) return corrections.remove(options.remove);
          const all = await corrections.list(options);
          if (options.json) for (const each of all) await printLine(asJson(each));
          else {
            const rows = all.map(({ id, was, label, text }) =>
              [id, was ?? "", label, text].map((cell) => oneLine(cell, 80)),
            );
            await printLine(table(["ID", "WAS", "LABEL", "TEXT"], rows));
          }
        },
        { lazy: true },
      ),
    );
}
