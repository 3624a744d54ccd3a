import { ConclaveError } from "../errors.js";
import type { Json } from "../json.js";
import type { Dispose } from "../plugin/context.js";
import type { Call } from "./call.js";

/** Takes a call and, now or later, settles it. */
export type Handler = (call: Call, payload: Json) => void;

/** Carries calls to whoever serves their name. Chunks, usage, cancellation and the answer all go through the `Call`. */
export interface Transport {
  serve(name: string, handler: Handler): Dispose;
  /** Settles the call with UNAVAILABLE at once if nobody serves its name. */
  send(call: Call, payload: Json): void;
}

export class MemoryTransport implements Transport {
  private readonly handlers = new Map<string, Handler>();

  serve(name: string, handler: Handler): Dispose {
    this.handlers.set(name, handler);
    return () => {
      if (this.handlers.get(name) === handler) this.handlers.delete(name);
    };
  }

  send(call: Call, payload: Json): void {
    const handler = this.handlers.get(call.to);
    if (handler) handler(call, payload);
    else call.reject(new ConclaveError("UNAVAILABLE", `nobody serves "${call.to}"`));
  }
}
