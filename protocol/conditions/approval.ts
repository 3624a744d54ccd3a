import { z } from "zod";
import { isJsonObject, type Json, type JsonObject } from "../json.js";
import type { ApprovalOptions } from "../plugin/waits.js";
import { period } from "../settings/schemas.js";
import { compileCondition } from "./condition.js";
import type { Reader, ReportProblem } from "./mapping.js";

/** An `approval` setting: always, never, or when a condition on the call's input holds. */
export type ApprovalRule = boolean | { when?: Json; expires?: number };

const compiled = new WeakMap<object, Reader<boolean>>();

const terms = z
  .strictObject({
    when: (z.unknown() as z.ZodType<Json>).optional().describe("A condition on the input, as in a pipeline"),
    expires: period.optional().describe("The call is rejected if nobody has decided by then"),
  })
  .superRefine(({ when = true }, ctx) => {
    compile(when, (path, message) => ctx.addIssue({ code: "custom", path, message }));
  });

export const approvalSetting = z.union([z.boolean(), terms], { error: "must be true, false or { when, expires }" });

/** The approval that a call with this input needs, if any. A condition that cannot be judged needs one. */
export function approvalFor(rule: ApprovalRule | undefined, input: Json): ApprovalOptions | undefined {
  if (typeof rule !== "object") return rule ? {} : undefined;
  const holds = compiled.get(rule) ?? compile(rule.when ?? true, () => {});
  compiled.set(rule, holds);
  try {
    if (!holds({ input, outputs: [] })) return undefined;
  } catch {}
  return { expires: rule.expires };
}

/** Asks whenever one of the two would, and expires with the earlier. */
export function eitherRule(a: ApprovalRule | undefined, b: ApprovalRule | undefined): ApprovalRule | undefined {
  if (!a || !b) return a || b;
  const both = [a, b].map((rule) => (rule === true ? {} : rule));
  const expires = Math.min(...both.map((rule) => rule.expires ?? Infinity));
  return { when: { any: both.map(({ when = true }) => when) }, expires: expires < Infinity ? expires : undefined };
}

/**
 * A path starts at a field of the input, or at `input` for the whole of it. The sender may add a field named `input`,
 * so the condition holds if it does under either reading.
 */
function compile(when: Json, reportProblem: ReportProblem): Reader<boolean> {
  const field =
    (name: string): Reader =>
    ({ input }) => {
      if (isJsonObject(input) && Object.hasOwn(input, name)) return (input as JsonObject)[name] as Json;
      return name === "input" ? input : null;
    };
  const whole = (name: string): Reader => (name === "input" ? ({ input }) => input : field(name));
  const scope = { has: () => false, refusesBlanks: true };
  const asField = compileCondition(when, { ...scope, reader: field, reportProblem }, ["when"]);
  const asWhole = compileCondition(when, { ...scope, reader: whole, reportProblem: () => {} }, ["when"]);
  return (values) => asField(values) || asWhole(values);
}
