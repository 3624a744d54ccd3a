// Code that handles a pause or a rejection as it would a failure may pay in another way. These rules keep such an effect
// from starting, unless it has an approval of its own.
import { STORE } from "../../config/plan.js";
import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Caller } from "./journal/caller.js";
import { isApproved } from "./journal/journal.js";

/** The error with which an effect must end before it begins, if there is one. */
export function holdOn(effect: Call, registry: Pick<Registry, "coordinatorOf">): ConclaveError | undefined {
  if (effect.to === STORE) return undefined;
  for (let call = effect; call.parent && !call.request.detached && !isApproved(call); call = call.parent) {
    const { haltedBy, to } = call.parent;
    // A plugin's `catch` gets a pause as it gets a failure. A coordinator knows the difference.
    if (haltedBy && !registry.coordinatorOf(to)) return haltedBy;
    const rejection = call.request.takesOver && rejectionBefore(call);
    if (rejection) return rejection;
  }
  return undefined;
}

/** The rejection that ended a call which this one takes over from. */
function rejectionBefore({ parent, request }: Call): ConclaveError | undefined {
  const caller = parent?.callees as Caller | undefined;
  const keys = caller?.keysOf(request.step) ?? [];
  const rejected = caller?.outcomes.find(({ step }) => step.error?.code === "REJECTED" && keys.includes(step.key));
  return rejected && ConclaveError.from(rejected.step.error);
}
