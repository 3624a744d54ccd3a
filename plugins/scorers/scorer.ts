import type { Json, JsonObject } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Plugin } from "../../protocol/plugin/plugin.js";

/** A call that the agent made. A tool of a plugin that has several is named `<plugin>.<tool>`. */
export type ToolUse = { name: string; input: Json };

/** The input of a scorer plugin. `row` has every column of the file, and `details` are those of the agent's reply. */
export type ScoreRequest = {
  input: Json;
  output: Json;
  expected: Json;
  row: JsonObject;
  details: JsonObject;
  toolCalls: ToolUse[];
};

/** The output of a scorer plugin. A score is from 0 to 1, and without `pass` it passes from 0.5. */
export type Verdict = boolean | number | { score?: number; pass?: boolean; reason?: string };

/** A scorer that needs nothing but its config, and so can be called without the orchestrator. */
export type PureScorer<C = unknown> = Required<Pick<Plugin<ScoreRequest, Verdict, C>, "description" | "config">> & {
  execute(request: ScoreRequest, ctx: Pick<Context<C>, "config">): Verdict | Promise<Verdict>;
};
