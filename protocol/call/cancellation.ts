import { ConclaveError } from "../errors.js";
import { type Signal, whenAborted } from "../util/signals.js";
import type { Call } from "./call.js";

/** The message of a call that a reload cancels. Coordinators and NATS pass a cancellation on unchanged. */
export const CUT_OFF_BY_RELOAD = "the plugin was replaced or removed, and this call outlasted drain";

/** A signal that aborts with the call. Make one only on demand: it costs more than the rest of a call. */
export function signalOf(call: Call): AbortSignal {
  const controller = new AbortController();
  call.onAbort((reason) => controller.abort(reason));
  return controller.signal;
}

/** Cancels the call when `signal` aborts. */
export function cancelOn(signal: Signal, call: Call): void {
  const cancel = () => call.abort(new ConclaveError("CANCELLED", "the call was cancelled", { cause: signal.reason }));
  call.onSettle(whenAborted(signal, cancel));
}
