import { copyJson } from "../../protocol/json.js";
import { maskService } from "../../protocol/plugin/instance.js";
import { invokeService } from "../../protocol/plugin/service.js";
import type { Core } from "../core.js";

export type Mask = <T>(value: T) => Promise<T>;

export function masker(core: Core): Mask {
  return (value) => mask(core, value);
}

/**
 * A value as the record of a run may keep it: passed through the `mask` of each global middleware that has one.
 * It goes round the middleware's queue, whose only place may be held by the very call that is being recorded.
 */
async function mask<T>(core: Core, value: T): Promise<T> {
  let masked: unknown = value;
  for (const name of value === undefined ? [] : core.plan.middleware) {
    const slot = core.dispatcher.slot(name);
    if (slot.version.state !== "active") await core.registry.activate(slot);
    const service = slot.version.services.get(maskService(name));
    if (!service) continue;
    const given = copyJson(masked, "INVALID_INPUT", Infinity);
    masked = await invokeService(maskService(name), service, "mask", [given], slot.version.context());
  }
  return masked as T;
}
