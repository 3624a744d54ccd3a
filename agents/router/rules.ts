import type { PatternJob } from "../../protocol/patterns/job.js";

/** Unicode mode refuses harmless escapes such as `\-`, so only a pattern that needs it gets it. */
export function ruleFlags(pattern: string): string {
  return /\\[pu]\{|[\u{10000}-\u{10ffff}]/iu.test(pattern) ? "iu" : "i";
}

/** Gives the index of the first rule that matches a text, or -1. */
export const patternJob: PatternJob<string[], string, number> = {
  url: import.meta.url,
  prepare(rules, compile) {
    const patterns = rules.map((rule) => compile(rule, ruleFlags(rule)));
    return (text) => patterns.findIndex((pattern) => pattern.test(text));
  },
};
