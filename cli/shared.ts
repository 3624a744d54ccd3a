import { once } from "node:events";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Conclave, ConclaveOptions } from "../index.js";
import { loadEnvFile } from "./env-file.js";
import { logDestination } from "./print.js";

export interface CommonOptions {
  config: string;
  logLevel?: ConclaveOptions["logLevel"];
  nats?: string;
  inspect?: string;
  watch?: boolean;
}

/** Adds a command with the options that all commands share. */
export function command(program: Command, usage: string): Command {
  const levels = ["trace", "debug", "info", "warn", "error", "silent"];
  return program
    .command(usage)
    .option("-c, --config <file>", "the config file", "conclave.yaml")
    .addOption(new Option("--log-level <level>", "overrides the config's logLevel").choices(levels))
    .option("--inspect <plugin>", "makes a sandboxed plugin wait for a debugger on port 9229")
    .hook("preAction", (_, action) => loadEnvFile(action));
}

/** Adds a command that reads or changes what is stored. */
export function storeCommand(program: Command, usage: string, description: string): Command {
  return command(program, usage)
    .description(description)
    .option("--nats <url>", "overrides the config's nats")
    .option("--json", "print JSON");
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above zero.");
  return Number(text);
}

export function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("It must be from 0 to 65535.");
  return Number(text);
}

/**
 * Starts the app, runs `work`, and closes the app. `stop` aborts on Ctrl-C or SIGTERM, when `work` should wind up;
 * a second signal ends the process at once.
 */
export async function withApp<T>(
  { config, logLevel, nats, inspect }: CommonOptions,
  work: (app: Conclave, stop: AbortSignal) => Promise<T>,
  options: ConclaveOptions = {},
): Promise<T> {
  const { createConclave } = await import("../index.js");
  const app = await createConclave(config, {
    defaultStore: "sqlite",
    logTo: logDestination(),
    logLevel,
    nats,
    inspect,
    ...options,
  });
  const stop = new AbortController();
  const interrupt = (signal: NodeJS.Signals) => {
    if (stop.signal.aborted) process.exit(signal === "SIGINT" ? 130 : 143);
    stop.abort(signal);
  };
  // A reader that has gone, as after `| head`, ends the work as Ctrl-C would.
  process.stdout.on("error", () => stop.abort("SIGPIPE"));
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    return await work(app, stop.signal);
  } finally {
    await app.close();
  }
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Naming an agent that does not exist is bad usage, not a failed run. */
export async function requireAgent(app: Conclave, name = app.entry): Promise<void> {
  if (!app.plugin(name)) await app.describe(name);
}
