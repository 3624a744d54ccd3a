import type { Json } from "../../protocol/json.js";
import type { PatternJob } from "../../protocol/patterns/job.js";
import { NAMED_RULES, type Rule } from "./patterns.js";
import { redactJson, StreamRedactor, type StreamState } from "./redactor.js";

export type RuleSetting =
  keyof typeof NAMED_RULES | { match: string; flags: string; replace: string; maxLength: number };

/** A whole value, or the next piece of a streamed text. A stream with no piece has ended. */
export type Redaction = { value: Json } | { stream: StreamState | undefined; piece?: string };
export type Redacted = { value: Json; stream?: StreamState };

/** The cost of a named rule, in steps for each character. The rules' repeats are bounded, so the cost is linear. */
const NAMED_STEPS = 40;

export const patternJob: PatternJob<RuleSetting[], Redaction, Redacted> = {
  url: import.meta.url,
  cost: (settings) => (length) => length * settings.length * NAMED_STEPS,
  prepare(settings, compile) {
    const rules = settings.map(
      (rule): Rule =>
        typeof rule === "string" ? NAMED_RULES[rule] : { ...rule, pattern: compile(rule.match, `g${rule.flags}`) },
    );
    return (input) => {
      if ("value" in input) return { value: redactJson(input.value, rules) };
      const redactor = new StreamRedactor(rules, input.stream);
      return { value: input.piece === undefined ? redactor.end() : redactor.push(input.piece), stream: redactor.state };
    };
  },
};
