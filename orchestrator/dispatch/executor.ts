import type { Call } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Instance } from "../../protocol/plugin/instance.js";
import { invokeService } from "../../protocol/plugin/service.js";
import { isThenable } from "../../protocol/util/awaitable.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Retirements } from "../lifecycle/retirements.js";
import type { Slot } from "../lifecycle/slot.js";
import type { Version } from "../lifecycle/version.js";
import type { Leftovers } from "./leftovers.js";

export interface ExecutorDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "staging" | "start" | "renew" | "activate">;
  retirements: Retirements;
  leftovers: Leftovers;
}

/** Runs a plugin's code for a call that has reached the front of its queue, and settles the call with the result. */
export class Executor {
  constructor(private readonly deps: ExecutorDeps) {}

  /** Sets the plugin up first, if this is its first use. */
  execute(slot: Slot, call: Call, payload: Json): void {
    const { registry, retirements } = this.deps;
    const staged = call.run.isStaging ? registry.staging?.versions.get(call.to) : undefined;
    const version = staged ?? slot.version;
    const { state, blockedBy, needsRenewal } = version;
    if (state === "active" && !blockedBy && !needsRenewal) return void this.run(slot, version, call, payload);
    const former = state !== "active" && retirements.formerFor(call);
    if (former && (blockedBy || !version.entry.enabled)) return void this.run(slot, former, call, payload);
    // A start has a time limit of its own.
    const restartClock = call.stopClock();
    const starting = staged ? registry.start(staged) : needsRenewal ? registry.renew(slot) : registry.activate(slot);
    starting.then(
      () => {
        restartClock?.();
        if (call.settled) this.leave(slot);
        else this.execute(slot, call, payload);
      },
      (error) => {
        restartClock?.();
        call.reject(error);
        this.leave(slot);
      },
    );
  }

  private run(slot: Slot, version: Version, call: Call, payload: Json): void {
    const time = now();
    // The deadline's timer may be late, as when the loop was blocked, and an effect must not begin after it.
    if (time > call.clock.deadline) {
      call.expire();
      return void this.leave(slot);
    }
    call.begin(time, version);
    version.running++;
    try {
      const output = invoke(version, call, payload, version.context(call));
      if (!isThenable(output)) return void this.succeed(slot, call, output);
      output.then(
        (value) => this.succeed(slot, call, value),
        (error) => this.fail(slot, call, error),
      );
    } catch (error) {
      this.fail(slot, call, error);
    }
  }

  private succeed(slot: Slot, call: Call, output: unknown): void {
    let copy: Json;
    try {
      const isUnheard = call.settled || call.request.detached;
      copy = isUnheard ? null : copyJson(output, "INVALID_OUTPUT", this.deps.config.limits.payload);
    } catch (error) {
      const { code, message } = error as ConclaveError;
      return void this.fail(slot, call, new ConclaveError(code, `invalid output from "${call.to}": ${message}`));
    }
    call.resolve(copy);
    this.finish(slot, call);
  }

  private fail(slot: Slot, call: Call, error: unknown): void {
    call.reject(error);
    this.finish(slot, call);
  }

  /** The place in the queue is freed when the code has stopped, which may be well after the call timed out. */
  private finish(slot: Slot, call: Call): void {
    const version = call.servedBy as Version;
    if (call.aborted) this.deps.leftovers.codeStopped(call);
    // A version that was disposed with its code still running has given up its places already.
    if (version.running > 0) this.leave(slot, version);
  }

  private leave(slot: Slot, version?: Version): void {
    slot.leave(version);
    this.deps.retirements.check();
  }
}

/** Runs `execute`, an event handler or a service's method. */
function invoke({ instance, registrations }: Version, call: Call, payload: Json, ctx: Context): unknown {
  const { operation } = call.request;
  if (!operation || operation.kind === "tool") return (instance as Instance).execute(payload, ctx);
  const { name } = operation;
  if (operation.kind === "event") {
    const handled = registrations.subscriptions.get(name)?.[operation.subscription]?.handler(payload, ctx);
    return Promise.resolve(handled).then(() => null);
  }
  const service = registrations.services.get(name);
  if (!service) throw new ConclaveError("NOT_FOUND", `"${ctx.name}" does not provide a service "${name}"`);
  return invokeService(name, service, operation.method, Array.isArray(payload) ? payload : [], ctx);
}
