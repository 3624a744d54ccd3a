import type { Json } from "../json.js";
import type { Dispose } from "../plugin/context.js";
import type { Call } from "./call.js";

/** Takes a call and, now or later, settles it. */
export type Handler = (call: Call, payload: Json) => void;

/** Carries calls to the process that serves their name. Chunks, usage, cancellation and the answer all go through the `Call`. */
export interface Transport {
  serve(name: string, handler: Handler): Dispose;
  /** Settles the call with UNAVAILABLE at once if nobody serves its name. */
  send(call: Call, payload: Json): void;
}
