import { statSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import type { ConfigScope } from "../plugin/plugin.js";

/** The longest delay that a timer takes. */
export const LONGEST_TIMER = 2 ** 31 - 1;

function quantity(units: Record<string, number>, example: string) {
  const message = `must be a positive amount such as ${example}`;
  return z.union([z.number(), z.string()], { error: message }).transform((value, ctx) => {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/i.exec(String(value).trim()) ?? [];
    const result = Math.ceil(Number(amount) * (unit ? (units[unit.toLowerCase()] ?? Number.NaN) : 1));
    if (!(result > 0)) ctx.issues.push({ code: "custom", message, input: value, continue: true });
    return result;
  });
}

/** `500ms`, `5s`, `2m`, `1h`, `30d` or a number of milliseconds, as milliseconds. */
export const period = quantity({ ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 }, "500ms, 5s or 2m");

/** A `period` short enough for a timer. */
export const duration = period.refine((ms) => !(ms > LONGEST_TIMER), "must be at most 24d");

const [KB, MB, GB] = [2 ** 10, 2 ** 20, 2 ** 30];

/** `64KB`, `256MB`, `1GB` or a number of bytes, as bytes. A kilobyte is 1,024 bytes. */
export const size = quantity({ b: 1, kb: KB, kib: KB, mb: MB, mib: MB, gb: GB, gib: GB }, "64KB or 256MB");

/** The name of a plugin that this one calls. A dangling name or a cycle stops the start. */
export function pluginName(scope: ConfigScope): z.ZodString {
  return z.string().superRefine((name, ctx) => {
    const message = scope.reference(name);
    if (message) ctx.addIssue({ code: "custom", message });
  });
}

/** A file, relative to the config, that must exist. Gives its absolute path. */
export function existingFile(scope: ConfigScope, options?: { isLive?: boolean }): z.ZodType<string, string> {
  return z
    .string()
    .overwrite((path) => {
      const file = resolve(scope.dir, path);
      scope.dependOn?.(file, options);
      return file;
    })
    .refine((path) => statSync(path, { throwIfNoEntry: false })?.isFile(), {
      error: (issue) => `there is no file ${String(issue.input)}`,
    });
}
