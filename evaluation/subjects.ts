import { type DebateConfig, debateConfig } from "../agents/debate/config.js";
import { noSuchPlugin } from "../config/names.js";
import type { Conclave } from "../orchestrator/conclave.js";
import { ConclaveError } from "../protocol/errors.js";
import type { ConfigScope } from "../protocol/plugin/plugin.js";
import type { EvaluateOptions } from "./types.js";

/** An agent that is evaluated. `isCompared` says whether a debate is set beside its members. */
export type Subject = { name: string; isRouter: boolean; debate?: DebateConfig; isCompared: boolean };

/** For a config that refers to nothing, or that the app has checked and is parsed again only for its defaults. */
export const UNCHECKED: ConfigScope = { dir: ".", reference: () => undefined, requireRecording() {} };

export function findSubjects(
  app: Conclave,
  names: string[],
  { compare, scorers, rescore }: EvaluateOptions,
): Subject[] {
  return names.map((name, i) => {
    if (names.indexOf(name) < i) throw new ConclaveError("INVALID_INPUT", `the agent "${name}" is named twice`);
    const plugin = app.plugin(name);
    // Rows can be scored again after their agent has gone.
    if (!plugin && !rescore) {
      const known = app.plugins().map((each) => each.name);
      throw new ConclaveError("NOT_FOUND", noSuchPlugin(name, known));
    }
    const debate = plugin?.use === "debate" ? debateConfig(UNCHECKED).parse(plugin.config) : undefined;
    // Members give bare answers, which only the default scorer can mark.
    return { name, isRouter: plugin?.use === "router", debate, isCompared: compare !== false && !scorers?.length };
  });
}
