import { ConclaveError } from "../../protocol/errors.js";
import { type Json, parseJson } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Checked, Schema } from "../../protocol/settings/json-schema.js";
import type { AgentConfig } from "./config.js";
import { withoutThoughts } from "./text.js";

/** The error codes with which a parser blames the model's text, and not itself. */
const REFUSALS = new Set(["PLUGIN_FAILED", "INVALID_INPUT", "INVALID_OUTPUT"]);

/** Converts a model's final text into the agent's output, or says what is wrong with the text. */
export async function readAnswer(text: string, ctx: Context<AgentConfig>): Promise<Checked> {
  const { parser, output } = ctx.config;
  if (!parser)
    return output ? readJson(/^\s*<think>/.test(text) ? withoutThoughts(text) : text, output, ctx) : { output: text };
  const reply = await ctx.ask(parser, text);
  if (reply.ok) return output?.check(reply.output, ctx) ?? { output: reply.output };
  if (REFUSALS.has(reply.error.code)) return { problem: reply.error.message };
  throw ConclaveError.from(reply.error);
}

function readJson(text: string, schema: Schema, ctx: Context): Checked | Promise<Checked> {
  // Models often put JSON in a code fence, with or without a sentence round it.
  const fenced = text.split(/^```\w*[ \t\r]*$/m);
  let value: Json;
  try {
    value = parseJson(fenced.length === 3 ? (fenced[1] as string) : text);
  } catch (error) {
    return { problem: `it is not valid JSON: ${(error as Error).message}` };
  }
  return schema.check(value, ctx);
}
