import { z } from "zod";
import type { ConfigScope } from "../../protocol/plugin/plugin.js";
import { pluginName } from "../../protocol/settings/schemas.js";
import { didYouMean } from "../../protocol/settings/suggest.js";

const pattern = z.string().superRefine((source, ctx) => {
  try {
    new RegExp(source);
  } catch (error) {
    ctx.addIssue({ code: "custom", message: (error as Error).message });
  }
});

/** Parsing only adds defaults, so `eval --fit` can edit a parsed config and apply it again. */
export function debateConfig(scope: ConfigScope) {
  return z
    .strictObject({
      members: z.array(pluginName(scope)).min(1).max(1000),
      rounds: z.int().min(1).max(100).default(2),
      decide: z.union([z.enum(["majority", "weighted"]), z.strictObject({ judge: pluginName(scope) })]).optional(),
      weights: z.record(z.string(), z.number().min(0).max(1e6)).optional(),
      quorum: z.int().min(1).default(1),
      earlyStop: z.boolean().default(false),
      extract: z.union([z.boolean(), pattern]).default(true),
      seed: z.int32().default(0),
    })
    .superRefine(({ members, decide, weights, quorum, earlyStop }, ctx) => {
      const refuse = (message: string, ...path: string[]) => ctx.addIssue({ code: "custom", message, path });
      if (quorum > members.length) refuse(`cannot be met by ${members.length} members`, "quorum");
      if (weights && decide === "majority") refuse("have no effect with `decide: majority`; use `weighted`", "weights");
      if (earlyStop && typeof decide === "object") {
        refuse("cannot be used with a judge, who must see every answer", "earlyStop");
      }
      for (const name of Object.keys(weights ?? {})) {
        if (!members.includes(name)) refuse(`is not a member${didYouMean(name, members)}`, "weights", name);
      }
    });
}

export type DebateConfig = z.output<ReturnType<typeof debateConfig>>;
