import { STORE } from "../../config/plan.js";
import type { Call, CallRequest, Tracker } from "../../protocol/call/call.js";
import { now } from "../../protocol/call/clock.js";
import { mayBeRetried, pathOf } from "../../protocol/call/lineage.js";
import { noteCall } from "../../protocol/call/requests.js";
import { approvalFor } from "../../protocol/conditions/approval.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import { toolsService } from "../../protocol/plugin/instance.js";
import type { ApprovalOptions } from "../../protocol/plugin/waits.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Retirements } from "../lifecycle/retirements.js";
import type { Slot } from "../lifecycle/slot.js";
import { holdOn } from "./holds.js";
import type { InFlight } from "./in-flight.js";
import { findJournal, isApproved, journalOf, unrecorded } from "./journal/journal.js";
import { firstLayer } from "./middleware.js";
import type { Remote } from "./remote.js";

/** Sees each call as it is sent. It can learn the outcome from `call.onSettle`, and must change neither. */
export type Observer = (call: Call, payload: Json) => void;

export interface DispatcherDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "slots" | "slot" | "pluginOf" | "coordinatorOf" | "makesCalls">;
  retirements: Retirements;
  inFlight: InFlight;
  tracker: Tracker;
  remote(): Pick<Remote, "send" | "isIdempotent" | "needsApproval"> | undefined;
}

/** The one path that every call takes: its limits, the journal, then another process or middleware and the queue. */
export class Dispatcher {
  private observers: Observer[] = [];

  constructor(private readonly deps: DispatcherDeps) {}

  /** Where a name leads: `<plugin>.<tool>` is a call to the plugin, with the tool as its operation. */
  address(name: string): Pick<CallRequest, "to" | "operation"> | undefined {
    const { registry, retirements } = this.deps;
    if (registry.slots.has(name) || retirements.leaving.has(name) || typeof name !== "string") return undefined;
    const plugin = registry.pluginOf(name);
    if (plugin === undefined || registry.slot(plugin).version.instance?.traits.hasTools === false) return undefined;
    return { to: plugin, operation: { kind: "tool", name: name.slice(plugin.length + 1) } };
  }

  /** Sends a call. It never throws: whatever goes wrong settles the call. */
  send(call: Call, input = call.request.input): void {
    if (call.settled) return;
    call.track(this.deps.tracker);
    try {
      const slot = this.slotOf(call);
      const payload = this.admit(call, slot, input);
      // A plugin that polls a service between runs would fill traces and metrics with noise.
      const isHousekeeping =
        !call.parent && call.run.startedBy !== undefined && call.request.operation?.kind === "service";
      if (!isHousekeeping) for (const observer of this.observers) observer(call, payload);
      if (call.run.isRehearsal) noteCall(call, payload);
      // The calls of a caller that can be retried may be needed again, so even a run with no record has a journal then.
      const journal = call.parent && mayBeRetried(call.parent) ? journalOf(call.run) : findJournal(call.run);
      if (journal) journal.step(call, payload, (approved) => this.forward(call, slot, approved));
      else if (call.approval && !call.request.upstream?.isApproved) throw unrecorded(call);
      else this.forward(call, slot, payload);
    } catch (error) {
      call.reject(error);
    }
  }

  /** Sends one layer of a call: to its next middleware, or at last to the plugin itself. */
  sendLayer(call: Call): void {
    const { layer, input } = call.request;
    if (call.settled || !layer) return;
    call.track(this.deps.tracker);
    try {
      const slot = this.slotOf(call);
      if (layer.rest) call.clock.limit(slot.version.entry.timeout ?? Number.POSITIVE_INFINITY);
      this.deps.inFlight.add(call);
      const payload = copyJson(input, "INVALID_INPUT", this.deps.config.limits.payload);
      if (layer.rest) return void slot.queue.enter(call, payload);
      // Middleware may have changed the input into one that needs approval.
      const approval = isApproved(layer.outer) ? undefined : approvalFor(slot.version.entry.approval, payload);
      call.admit({ approval, isEffectful: layer.outer.isEffectful });
      journalOf(call.run).innerStep(call, payload, (approved) => slot.queue.enter(call, approved));
    } catch (error) {
      call.reject(error);
    }
  }

  observe(observer: Observer): Dispose {
    this.observers = [...this.observers, observer];
    return () => {
      this.observers = this.observers.filter((each) => each !== observer);
    };
  }

  /** A name that a reload has removed can still be reached from runs and plugins that began before. */
  private slotOf(call: Call): Slot {
    const { registry, retirements } = this.deps;
    return (
      registry.slots.get(call.to) ??
      ((call.parent ?? retirements.formerFor(call)) && retirements.leaving.get(call.to)) ??
      registry.slot(call.to)
    );
  }

  /** Applies the callee's limits, and gives it a private copy of the payload. */
  private admit(call: Call, slot: Slot, input: unknown): Json {
    const { limits } = this.deps.config;
    if (call.hops > limits.hops) {
      const message = `more than ${limits.hops} calls deep (limits.hops): ${pathOf(call).join(" -> ")}`;
      throw new ConclaveError("HOP_LIMIT", message);
    }
    const given = copyJson(input, "INVALID_INPUT", limits.payload);
    const journal = call.request.takesOver ? findJournal(call.run) : undefined;
    const payload = journal ? journal.inputOfTakeover(call, given) : given;
    const approval = this.approvalOf(call, slot, payload);
    const { budget, isolation } = slot.version.entry;
    const survivesCrashes = slot.isIdempotent && isolation !== "inline";
    call.admit({ approval, budget, isEffectful: this.isEffectful(call, slot), survivesCrashes });
    // A call from another process got its timeout when it arrived.
    if (!call.request.upstream) call.clock.limitRunning(slot.timeout);
    this.deps.inFlight.add(call);
    return payload;
  }

  private approvalOf({ to, request }: Call, { version, isRemote }: Slot, payload: Json): ApprovalOptions | undefined {
    const rule = version.entry.approval;
    const isAlways = isRemote && this.deps.remote()?.needsApproval(to);
    if (!rule && !isAlways) return undefined;
    if (request.operation?.kind === "event" || request.operation?.name === toolsService(to)) return undefined;
    return approvalFor(rule, payload) ?? (isAlways ? {} : undefined);
  }

  /** A coordinator's effects are those of its callees, and the store's writes are safe to repeat. */
  private isEffectful({ to, request }: Call, { version, isRemote, isIdempotent }: Slot): boolean {
    if (request.isDecision || version.coordinator || to === STORE) return false;
    if (!isRemote) return !isIdempotent;
    return !this.deps.registry.coordinatorOf(to) && !this.deps.remote()?.isIdempotent(to);
  }

  private forward(call: Call, slot: Slot, payload: Json): void {
    const { registry } = this.deps;
    // Another process knows of no hold, so a plugin there is held if it could call one that has effects.
    const mayAct = call.isEffectful || (slot.isRemote && registry.makesCalls(call.to));
    const hold = mayAct && findJournal(call.run)?.recording && holdOn(call, registry);
    if (hold) return void call.reject(hold);
    // An event never blocks its sender, not even with the part of a handler that runs before its first await.
    if (call.request.operation?.kind === "event") setImmediate(() => this.deliver(call, slot, payload));
    else this.deliver(call, slot, payload);
  }

  private deliver(call: Call, slot: Slot, payload: Json): void {
    if (call.settled) return;
    if (slot.isRemote) return void this.sendRemote(call, payload);
    const { middleware } = slot.version.entry;
    const isWrapped = middleware.length > 0 && (call.request.operation?.kind ?? "tool") === "tool";
    if (isWrapped) this.sendLayer(firstLayer(call, middleware, payload));
    else slot.queue.enter(call, payload);
  }

  private sendRemote(call: Call, payload: Json): void {
    const [remote, time] = [this.deps.remote(), now()];
    if (!remote)
      return void call.reject(new ConclaveError("UNAVAILABLE", `not yet connected to the workers of "${call.to}"`));
    if (time > call.clock.deadline) return void call.expire();
    call.begin(time);
    remote.send(call, payload);
  }
}
