import type { PathValues, Reader } from "../../protocol/conditions/mapping.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import type { StageConfig } from "./config.js";
import type { Task } from "./state.js";

/** A compiled `until`, which reads the output of the pass that has just ended at its own stage's position. */
export type Until = { holds: Reader<boolean>; position: number };

/**
 * Runs `first`, and then `later` on each output in turn. Each pass is a step of its own, so a resumed run is given the
 * passes that had finished, and goes on at the one that had not.
 */
export function repeated(first: Task, later: Task, config: StageConfig, until: Until | undefined): Task {
  const { max, delay } = config.repeat as NonNullable<StageConfig["repeat"]>;
  return async (received, run, values, step) => {
    let input = received;
    for (let pass = 1; ; pass++) {
      const output = await (pass === 1 ? first : later)(input, run, values, `${step} (pass ${pass})`);
      if (output === undefined || run.isOver) return undefined;
      const isMet = until?.holds(withOutput(values, until.position, output));
      if (isMet || pass === max) {
        run.noteRepeat(step, pass, isMet === false);
        return output;
      }
      input = config.details ? ((output as JsonObject).output as Json) : output;
      if (delay) await run.ctx.sleep(delay, { step: `${step} (pass ${pass + 1})` });
    }
  };
}

function withOutput({ input, outputs, item, index }: PathValues, position: number, output: Json): PathValues {
  return { input, outputs: outputs.with(position, output), item, index };
}
