import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { PatternJob } from "../../protocol/patterns/job.js";
import { PatternRunner } from "../../protocol/patterns/runner.js";
import { cellText } from "./cells.js";
import type { PureScorer } from "./scorer.js";

const config = z.strictObject({
  pattern: z.string().min(1).optional(),
  flags: z
    .string()
    .regex(/^[imsu]*$/, "may hold i, m, s and u")
    .default(""),
});

export const patternJob: PatternJob<[source: string, flags: string], string, boolean> = {
  url: import.meta.url,
  prepare([source, flags], compile) {
    const matcher = compile(source, flags);
    return (text) => matcher.test(text);
  },
};

export default {
  description: "Passes if a regular expression matches the output",
  config,
  execute({ output, expected }, { config: { pattern = cellText(expected), flags } }) {
    if (!pattern) throw new ConclaveError("INVALID_INPUT", "there is no pattern to match");
    return new PatternRunner(patternJob, [pattern, flags], "a scorer's pattern").run(cellText(output));
  },
} satisfies PureScorer<z.output<typeof config>>;
