import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseEnv } from "node:util";
import type { Command } from "commander";
import { whyUnreadable } from "../config/unreadable.js";
import { ConclaveError } from "../protocol/errors.js";

/** Adds the variables of the `.env` beside the command's config to those that are set already. */
export function loadEnvFile(command: Command): void {
  const file = join(dirname(command.opts().config), ".env");
  // A folder of that name is usually a Python environment.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return;
  for (const [name, value] of Object.entries(parseEnv(readText(file)))) {
    if (name in process.env) continue;
    process.env[name] = value as string;
    // commander has looked for the options' variables already, and a server must not start without its token.
    const option = command.options.find(({ envVar }) => envVar === name);
    if (option && command.getOptionValueSource(option.attributeName()) !== "cli") {
      const parsed = option.parseArg ? option.parseArg(value as string, undefined) : value;
      command.setOptionValueWithSource(option.attributeName(), parsed, "env");
    }
  }
}

/** PowerShell writes UTF-16, in which no variable would be found, and a server would start without its token. */
function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    throw new ConclaveError("INVALID_CONFIG", `cannot read ${file}: ${whyUnreadable(error)}`);
  }
}
