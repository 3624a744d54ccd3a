import type { State } from "../../protocol/call/run.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson } from "../../protocol/json.js";
import type { Utterance } from "../../protocol/plugin/context.js";
import { maskService } from "../../protocol/plugin/instance.js";
import { invokeService } from "../../protocol/plugin/service.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";

export interface Mask {
  <T>(value: T): Promise<T>;
  /** False if no value would change, so that the path of every run can skip it. */
  isOn(): boolean;
}

export interface MaskDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "slot" | "activate">;
}

export function masker(deps: MaskDeps): Mask {
  const isOn = () => deps.config.plan.middleware.length > 0;
  return Object.assign(<T>(value: T) => mask(deps, value), { isOn });
}

/** Masks the values of a run's state. Its keys stay, since two that were masked could become one. */
export async function maskState(state: State, mask: Mask): Promise<State> {
  const masked = structuredClone(state);
  for (const own of Object.values(masked)) for (const [key, value] of Object.entries(own)) own[key] = await mask(value);
  return masked;
}

export function maskHistory(history: Utterance[], mask: Mask): Promise<Utterance[]> {
  const maskSaid = async (said: Utterance): Promise<Utterance> => ({
    ...said,
    content: await mask(said.content),
    ...(said.parts && { parts: await mask(said.parts) }),
  });
  return Promise.all(history.map(maskSaid));
}

/** Masks a call's output, or the message of its error. */
export function maskReply<T>(reply: Promise<T>, mask: Mask): Promise<T> {
  return reply.then(mask, async (cause: ConclaveError) => {
    const message = await mask(cause.message);
    throw message === cause.message ? cause : new ConclaveError(cause.code, message, { ...cause.toJSON(), cause });
  });
}

/**
 * A value as the record of a run may keep it: passed through the `mask` of each global middleware that has one.
 * It goes round the middleware's queue, whose only place may be held by the very call that is being recorded.
 */
async function mask<T>(deps: MaskDeps, value: T): Promise<T> {
  let masked: unknown = value;
  for (const name of value === undefined ? [] : deps.config.plan.middleware) {
    const slot = deps.registry.slot(name);
    if (slot.version.state !== "active") await deps.registry.activate(slot);
    const service = slot.version.registrations.services.get(maskService(name));
    if (!service) continue;
    const given = copyJson(masked, "INVALID_INPUT", Infinity);
    masked = await invokeService(maskService(name), service, "mask", [given], slot.version.context());
  }
  return masked as T;
}
