import { z } from "zod";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { existingFile, pluginName } from "../../protocol/settings/schemas.js";
import { ruleFlags } from "./rules.js";

export type RouterConfig = z.output<ReturnType<typeof routerConfig>>;

/** "Billing." and "billing" are one label, or each would take half of the other's confidence. */
export function foldLabel(label: string): string {
  return label.normalize("NFKC").toLowerCase().replace(/\.$/, "");
}

const text = z.string().trim().min(1, "must not be empty");
const label = z.preprocess((value) => (typeof value === "number" ? String(value) : value), text);

const rule = z
  .string()
  .min(1, "must not be empty")
  .superRefine((pattern, ctx) => {
    try {
      new RegExp(pattern, ruleFlags(pattern));
    } catch (error) {
      ctx.addIssue({ code: "custom", message: (error as Error).message });
    }
  });

function oneOrMore<T extends z.ZodType>(item: T) {
  return z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(item)).optional();
}

const route = z.preprocess(
  (value) => value ?? {},
  z.strictObject({
    description: z.string().optional(),
    match: oneOrMore(rule),
    labels: oneOrMore(label),
    examples: oneOrMore(text),
  }),
);

export function routerConfig(scope: ConfigScope) {
  // With `file`, `text` and `label` name its columns; without, they are one example.
  const source = z
    .strictObject({ file: existingFile(scope).optional(), text: text.optional(), label: label.optional() })
    .refine((each) => each.file ?? (each.text && each.label), "needs a file, or a text and a label");
  return z.strictObject({
    routes: z.record(z.string(), route).superRefine((routes, ctx) => {
      if (Object.keys(routes).length === 0) ctx.addIssue({ code: "custom", message: "must list at least one route" });
      for (const name of Object.keys(routes)) {
        const message = scope.reference(name);
        if (message) ctx.addIssue({ code: "custom", path: [name], message });
      }
    }),
    examples: oneOrMore(z.preprocess((value) => (typeof value === "string" ? { file: value } : value), source)),
    field: text.default("text"),
    threshold: z.number().min(0).max(1).optional(),
    model: pluginName(scope).optional(),
    embeddings: pluginName(scope).optional(),
    clarify: z.union([z.boolean(), text]).default(false),
    fallback: pluginName(scope).optional(),
    sticky: z.boolean().default(true),
  });
}
