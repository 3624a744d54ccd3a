import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD, type Json, parseJson } from "../../protocol/json.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { size } from "../../protocol/settings/schemas.js";
import { sharedKeyOf } from "./call-key.js";
import { dependOnScripts, describeExit, ErrorOutput, finished, ProgramSettings } from "./program.js";

const Config = ProgramSettings.extend({ maxSize: size.default(DEFAULT_MAX_PAYLOAD) });

function outputOf(bytes: Buffer, name: string): Json {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new ConclaveError("INVALID_OUTPUT", `the program of "${name}" wrote output that is not UTF-8`);
  }
  try {
    return parseJson(text);
  } catch {
    return text.replace(/\r?\n$/, "");
  }
}

export default definePlugin({
  description: "Runs a program",
  config: (scope) => Config.overwrite((settings) => dependOnScripts(scope, settings)),
  spawns: true,
  async execute(input, ctx) {
    const { maxSize, ...options } = ctx.config;
    const program = await ctx.spawn({
      ...options,
      env: { ...options.env, CONCLAVE_IDEMPOTENCY_KEY: sharedKeyOf(ctx) },
    });
    const errors = new ErrorOutput(program, ctx.log, "info");
    const chunks: Buffer[] = [];
    let length = 0;
    program.stdout.on("data", (chunk: Buffer) => {
      length += chunk.length;
      if (length > maxSize) program.kill();
      else chunks.push(chunk);
    });
    program.stdin.end(typeof input === "string" ? input : `${JSON.stringify(input)}\n`);

    const exit = await finished(program);
    ctx.signal.throwIfAborted();
    const subject = `the program of "${ctx.name}"`;
    if (length > maxSize) throw new ConclaveError("TOO_LARGE", `${subject} wrote more than ${maxSize} bytes (maxSize)`);
    if (exit.code === 0) return outputOf(Buffer.concat(chunks), ctx.name);
    const failure = program.denials.length ? "PERMISSION_DENIED" : "PLUGIN_FAILED";
    const code = exit.signal || exit.outOfMemory ? "PLUGIN_CRASHED" : failure;
    throw new ConclaveError(code, `${subject} ${describeExit(exit)}${errors.explain()}`);
  },
});
