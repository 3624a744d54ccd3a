import { cp, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { Argument, type Command } from "commander";
import type { PluginStatus } from "../../index.js";
import { ConclaveError } from "../../protocol/errors.js";
import { asJson, printable, printLine, table } from "../print.js";
import { type CommonOptions, command, withApp } from "../shared.js";

const FIRST_COMMANDS: Record<string, string> = {
  support: "run --batch tickets.csv --field text",
  report: "run tickets.csv",
  debate: "eval questions.csv --field question --expect answer",
};

export function register(program: Command): void {
  program
    .command("init")
    .description("copy an example into a folder, to start from")
    .addArgument(new Argument("[example]").choices(Object.keys(FIRST_COMMANDS)).default("support"))
    .option("--dir <folder>", "where to put it", ".")
    .action((example: string, { dir }: { dir: string }) => scaffold(example, dir));

  command(program, "check")
    .description("validate the config, and load every plugin that it names")
    .action((options: CommonOptions) =>
      withApp(
        options,
        async (app) => {
          const plugins = app.plugins();
          const faults = plugins
            .filter(({ reason }) => reason)
            .map(({ name, state, reason }) => (state === "failed" ? reason : `"${name}" is waiting: ${reason}`));
          // Only a plugin that is running can list its tools.
          for (const tool of new Set(plugins.flatMap(({ tools }) => tools))) {
            await app.describe(tool).catch((error) => faults.push(ConclaveError.from(error).message));
          }
          if (faults.length) throw new ConclaveError("INVALID_CONFIG", faults.join("\n"));
          await printLine(`${printable(options.config)} is valid: ${plugins.length - 1} plugins and agents`);
        },
        { offline: true, logLevel: options.logLevel ?? "silent" },
      ),
    );

  command(program, "plugins")
    .description("list each plugin with its state, version, placement and grants")
    .option("--json", "print JSON")
    .action((options: CommonOptions & { json?: boolean }) =>
      withApp(
        options,
        async (app) => {
          const plugins = app.plugins();
          const header = ["NAME", "STATE", "VERSION", "USE", "PLACEMENT", "GRANTS", "REASON"];
          await printLine(options.json ? asJson(plugins) : table(header, plugins.map(row)));
        },
        { offline: true },
      ),
    );
}

function row({
  name,
  state,
  version,
  use,
  isolation,
  concurrency,
  group,
  permissions,
  reason,
}: PluginStatus): string[] {
  const placement = [isolation, concurrency === "serial" && "serial", group && `group ${group}`]
    .filter(Boolean)
    .join(", ");
  const grants = Object.entries(permissions ?? {}).flatMap(([key, grant]) =>
    Array.isArray(grant) ? (grant.length ? `${key}: ${grant.join(" ")}` : []) : grant ? key : [],
  );
  const isSandboxed = isolation === "process" || isolation === "wasm";
  return [
    name,
    state,
    version ?? "",
    use,
    placement,
    [...(isSandboxed ? [] : ["trusted"]), ...grants].join("; ") || "none",
    reason?.split("\n")[0] ?? "",
  ];
}

async function scaffold(example: string, dir: string): Promise<void> {
  const source = fileURLToPath(new URL(`../../../examples/${example}`, import.meta.url));
  const isLeftOver = (path: string) => basename(path) === ".conclave" || basename(path) === "out";
  const names = (await readdir(source)).filter((name) => !isLeftOver(name));
  const present = await readdir(dir).catch((): string[] => []);
  // A project's own README is no reason to refuse, and is not replaced.
  const wanted = names.filter((name) => name !== "README.md" || !present.includes(name));
  const taken = wanted.filter((name) => present.includes(name));
  if (taken.length)
    throw new ConclaveError(
      "INVALID_INPUT",
      `${dir} already has ${taken.join(", ")}; nothing was written. Choose another folder with --dir`,
    );
  for (const name of wanted)
    await cp(join(source, name), join(dir, name), { recursive: true, filter: (path) => !isLeftOver(path) });
  const config = join(dir, "conclave.yaml");
  const schema = relative(dir, fileURLToPath(new URL("../../../conclave.schema.json", import.meta.url)));
  await writeFile(config, `# yaml-language-server: $schema=${schema}\n${await readFile(config, "utf8")}`);
  const word = /^[\w./-]+$/.test(dir) ? dir : `'${dir.replaceAll("'", "'\\''")}'`;
  const enter = dir === "." ? "" : `cd ${word} && `;
  await printLine(printable(`Wrote ${wanted.join(", ")}.\nNext: ${enter}npx conclave ${FIRST_COMMANDS[example]}`));
}
