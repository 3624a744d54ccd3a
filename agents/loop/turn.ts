import type { Effect, Unfinished } from "../../protocol/plugin/context.js";
import type { HandoffMessage } from "../../protocol/plugin/handoffs.js";
import type { ModelMessage, Recalled } from "../../protocol/plugin/model.js";
import type { Pending } from "../../protocol/plugin/waits.js";
import type { Sourced } from "./sources.js";
import type { LoopChoices } from "./tool-calls.js";

/** One input and the messages that have followed from it. A turn is JSON, so that it can be stored between steps. */
export type Turn = LoopChoices &
  Sourced & {
    messages: ModelMessage[];
    steps: number;
    memories?: Recalled[];
    /** The effects of the agents that handled this message earlier, which must not be repeated. */
    effects?: Effect[];
    /** What earlier messages of the conversation are still waiting for. */
    pending?: Pending[];
    /** What earlier messages did before their runs stopped short, and so never reached the memory. */
    unfinished?: Unfinished[];
    /** What the user and the staff said while people had the conversation. */
    withStaff?: HandoffMessage[];
    /** The index in `messages` of a rejected answer, which the request to correct it follows. */
    repairAt?: number;
  };
