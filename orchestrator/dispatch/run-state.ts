import type { Call } from "../../protocol/call/call.js";
import type { State } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type JsonObject } from "../../protocol/json.js";
import { checkKey } from "../../protocol/plugin/arguments.js";
import { forgettable } from "../../protocol/plugin/bind.js";
import type { RunState } from "../../protocol/plugin/context.js";
import { type Mask, maskState } from "../runs/mask.js";

/** The size of each plugin's state, counting overwritten values too. It is measured exactly only when that passes the limit. */
const sizes = new WeakMap<JsonObject, number>();

/** A run's scratch space as one plugin sees it. All that one plugin keeps there is limited like one payload. */
export function runState(call: Call | undefined, plugin: string, limit: number, mask?: Mask): RunState {
  const shared = (): State => {
    if (call) return call.run.state ?? {};
    throw new ConclaveError("NOT_FOUND", "ctx.state belongs to a run; in setup, return what you want to keep");
  };
  const own = () => (Object.hasOwn(shared(), plugin) ? shared()[plugin] : undefined);
  const read = async (key: string) => {
    const name = checkKey(key, "a key");
    const value = own()?.[name];
    const copy = value === undefined ? undefined : copyJson(value, "INVALID_INPUT", limit);
    return mask ? mask(copy) : copy;
  };
  const readAll = async () => (mask ? maskState(shared(), mask) : JSON.parse(JSON.stringify(shared())));
  return {
    get: <T>(key: string) => forgettable(read(key) as Promise<T>),
    // It throws rather than rejects, so that a value is not lost unseen when nobody awaits it.
    set(key, value) {
      const before = own();
      const entry = { [checkKey(key, "a key")]: copyJson(value, "INVALID_INPUT", limit) };
      let size = ((before && sizes.get(before)) ?? 0) + JSON.stringify(entry).length;
      if (size > limit) size = JSON.stringify(copyJson({ ...before, ...entry }, "INVALID_INPUT", limit)).length;
      call?.keep({ [plugin]: entry });
      sizes.set(own() as JsonObject, size);
      return Promise.resolve();
    },
    shared: () => forgettable(readAll()),
  };
}
