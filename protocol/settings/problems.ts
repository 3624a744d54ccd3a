import type { core, ZodType } from "zod";
import { didYouMean } from "./suggest.js";

/** One thing wrong with a value, and where. */
export type Problem = { path: (string | number)[]; message: string };

/** Checks settings that a person wrote: every problem at once, with a suggestion for a misspelt key or choice. */
export function checkSettings<T>(schema: ZodType<T>, value: unknown): { value?: T; problems: Problem[] } {
  // Only the error callback sees the schema that refused a key, and with it the keys that were allowed.
  const allowedKeys = new Map<string[], string[]>();
  const result = schema.safeParse(value, {
    error(issue) {
      if (issue.code === "unrecognized_keys") {
        allowedKeys.set(issue.keys, Object.keys((issue.inst as core.$ZodObject)?._zod.def.shape ?? {}));
      }
      if (issue.input === undefined && issue.code !== "custom") return "is required";
      if (issue.code !== "invalid_value") return undefined;
      const choices = issue.values.map(String);
      return `must be one of ${choices.join(", ")}${didYouMean(String(issue.input), choices)}`;
    },
  });
  if (result.success) return { value: result.data, problems: [] };

  const explain = (issue: core.$ZodIssue, base: PropertyKey[]): Problem[] => {
    const path = [...base, ...issue.path] as Problem["path"];
    if (issue.code === "unrecognized_keys") {
      const allowed = allowedKeys.get(issue.keys) ?? [];
      return issue.keys.map((key) => ({ path: [...path, key], message: `unknown key${didYouMean(key, allowed)}` }));
    }
    const inner =
      issue.code === "invalid_key" ? issue.issues : issue.code === "invalid_union" && meantBranch(issue.errors);
    return inner ? inner.flatMap((each) => explain(each, path)) : [{ path, message: issue.message }];
  };
  return { problems: result.error.issues.flatMap((issue) => explain(issue, [])) };
}

/** Picks the branch of a union that the writer most likely meant: one of the right type, with the deepest problems. */
function meantBranch(branches: core.$ZodIssue[][]): core.$ZodIssue[] | undefined {
  const isShallow = ({ code, path }: core.$ZodIssue) =>
    !path.length && (code === "invalid_type" || code === "invalid_value");
  return (
    branches.find((issues) => !issues.some(isShallow)) ??
    branches.find((issues) => issues.some((issue) => issue.code === "invalid_value"))
  );
}

export function formatProblem({ path, message }: Problem): string {
  return path.length ? `${path.join(".")}: ${message}` : message;
}
