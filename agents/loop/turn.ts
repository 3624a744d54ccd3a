import type { Effect } from "../../protocol/plugin/context.js";
import type { ModelMessage, Recalled } from "../../protocol/plugin/model.js";
import type { LoopChoices } from "./tool-calls.js";

/** One input and all that has followed from it. It is JSON, so that it can be stored between steps. */
export type Turn = LoopChoices & {
  messages: ModelMessage[];
  steps: number;
  memories?: Recalled[];
  /** What an agent that had this message before has already done. */
  effects?: Effect[];
  /** Where a refused answer and the request to mend it stand in `messages`. */
  repairAt?: number;
};
