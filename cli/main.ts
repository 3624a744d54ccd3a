#!/usr/bin/env node
import { Console } from "node:console";
import { createRequire } from "node:module";
import { inspect } from "node:util";
import { Command, CommanderError } from "commander";
import { ConclaveError, type ErrorCode } from "../protocol/errors.js";
import * as chat from "./commands/chat.js";
import * as cluster from "./commands/cluster.js";
import * as corrections from "./commands/corrections.js";
import * as doctor from "./commands/doctor.js";
import * as evaluate from "./commands/eval.js";
import * as handoffs from "./commands/handoffs.js";
import * as project from "./commands/project.js";
import * as recorded from "./commands/recorded.js";
import * as run from "./commands/run.js";
import * as schedules from "./commands/schedules.js";
import * as serve from "./commands/serve.js";
import { printable } from "./print.js";

const USAGE_FAULTS: ErrorCode[] = ["INVALID_CONFIG", "INVALID_INPUT", "NOT_FOUND"];

// Stdout carries results, which one `console.log` in an inline plugin would spoil.
globalThis.console = new Console(process.stderr);

const { version, description } = createRequire(import.meta.url)("../../package.json");
const program = new Command("conclave").description(description).version(version).exitOverride();
// A usage error quotes the argument.
program.configureOutput({ outputError: (text, write) => write(printable(text)) });
for (const commands of [
  run,
  chat,
  evaluate,
  serve,
  cluster,
  recorded,
  handoffs,
  schedules,
  corrections,
  project,
  doctor,
])
  commands.register(program);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && 2;
  else {
    const isExpected = error instanceof ConclaveError || (error as NodeJS.ErrnoException).syscall !== undefined;
    console.error(printable(isExpected ? (error as Error).message : inspect(error)));
    process.exitCode = error instanceof ConclaveError && USAGE_FAULTS.includes(error.code) ? 2 : 1;
  }
}

// An inline plugin may have left a timer or a socket open, which must not keep a finished command alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit();
