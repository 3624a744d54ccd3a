import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import { checkEmit } from "../../protocol/plugin/arguments.js";
import { TOOLS_CHANGED } from "../../protocol/plugin/events.js";
import type { Version } from "../lifecycle/version.js";
import type { Emission, Events } from "./events.js";
import { mayCall } from "./grants.js";
import { recordingOf } from "./journal/journal.js";

/** A plugin's event, checked and kept within its grants. */
export function emissionOf(
  call: Call | undefined,
  version: Version,
  event: string,
  payload: unknown,
  limit: number,
): Emission {
  if (event === TOOLS_CHANGED) version.withTools = undefined;
  return {
    event: checkEmit(event),
    payload: copyJson(payload, "INVALID_INPUT", limit),
    from: version.entry.name,
    run: call?.run,
    parent: call,
    mayReach: (plugin) => mayCall(version, plugin, call?.run.id ?? ""),
  };
}

/** `ctx.announce`: has the event delivered when its call ends, and in a recorded run stores it until then. */
export async function announce(events: Pick<Events, "emit" | "audienceOf">, emission: Emission): Promise<void> {
  const { parent: call, event, payload, from } = emission;
  if (!call) return void events.emit(emission);
  if (call.settled) throw new ConclaveError("CANCELLED", `"${from}" used ctx.announce after its call had ended`);
  const to = call.run.isReplay || call.run.isRehearsal ? [] : events.audienceOf(emission);
  if (to.length === 0) return;
  const stored = recordingOf(call.run)?.announce(call, { event, payload, from }, to);
  if (stored) return stored;
  const mayReach = (plugin: string) => to.includes(plugin);
  call.onSettle(() => void events.emit({ ...emission, mayReach, outlivesSender: true }));
}
