// The parts of `ctx` that last as long as the plugin, and not as one call.
import { ConclaveError } from "../../protocol/errors.js";
import { checkService, checkSubscription, checkTimer } from "../../protocol/plugin/arguments.js";
import type { Dispose, EventHandler, Log, Service } from "../../protocol/plugin/context.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import { eventDenial, requireProvide } from "./grants.js";

export function subscribe(
  { entry, registrations }: Version,
  log: Log,
  event: string,
  handler: EventHandler,
  options?: { priority?: number },
): Dispose {
  const priority = checkSubscription(event, handler, options) ?? entry.priority;
  if (entry.isUnlisted) {
    log.warn(`it will not hear "${event}" until the config names it, as in plugins: { "${entry.name}": {} }`);
    return () => {};
  }
  const denial = eventDenial(entry, event);
  if (denial) {
    log.warn({ code: denial.code }, denial.message);
    // This subscription stays, though nothing reaches it, so that `forget` fails and does not pass over the plugin.
    if (event !== "data.forgotten") return () => {};
  }
  return registrations.subscribe(event, { handler: denial ? () => Promise.reject(denial) : handler, priority });
}

export function provide(
  version: Version,
  registry: Pick<Registry, "providerOf">,
  name: string,
  service: Service,
): Dispose {
  checkService(name, service);
  requireProvide(version, name);
  const provider = registry.providerOf(name);
  if (provider !== undefined && provider !== version.entry.name) {
    throw new ConclaveError("CONFLICT", `the service name "${name}" belongs to "${provider}"`);
  }
  return version.registrations.provide(name, service);
}

export function repeat({ registrations }: Version, log: Log, ms: number, task: () => unknown): Dispose {
  checkTimer(ms, task);
  const timer = setInterval(() => guard({ log }, "a timer", task), ms);
  return registrations.own(() => clearInterval(timer));
}

/** Runs a plugin's callback, and logs what it throws. `log` is read only then, since reading a ctx's makes a logger. */
export async function guard(owner: { log: Log }, what: string, task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    owner.log.error({ err: error }, `${what} failed`);
  }
}
