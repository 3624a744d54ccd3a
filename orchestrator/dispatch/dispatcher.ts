import { noSuchPlugin } from "../../config/plan.js";
import { tighter } from "../../protocol/call/budget.js";
import { Call, type Layer, now } from "../../protocol/call/call.js";
import { MemoryTransport } from "../../protocol/call/transport.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Dispose } from "../../protocol/plugin/context.js";
import type { Core } from "../core.js";
import type { Slot } from "../lifecycle/slot.js";
import { ownerOf } from "../lifecycle/version.js";
import { journalOf, unrecorded } from "../runs/journal/journal.js";
import { InFlight } from "./in-flight.js";

/** Sees each call as it is sent. It can learn the outcome from `call.onSettle`, and must change neither. */
export type Observer = (call: Call, payload: Json) => void;

/** The one path that every call takes: check, journal, transport, middleware, queue. */
export class Dispatcher {
  readonly inFlight = new InFlight();
  private readonly memory = new MemoryTransport();
  private observers: Observer[] = [];
  private readonly logged = new WeakSet<ConclaveError>();

  constructor(private readonly core: Core) {}

  /** Sends a call. It never throws: whatever goes wrong settles the call. */
  send(call: Call, input: unknown): void {
    if (call.settled) return;
    call.tracker = this;
    try {
      const slot = this.find(call) ?? this.findTool(call);
      const payload = this.admit(call, slot, input);
      for (const observer of this.observers) observer(call, payload);
      const journal = needsJournal(call) ? journalOf(call) : call.run.journal;
      if (journal) journal.step(call, payload, () => this.forward(call, slot, payload));
      else if (call.approval && !call.upstream?.isApproved) throw unrecorded(call);
      else this.forward(call, slot, payload);
    } catch (error) {
      call.reject(error);
    }
  }

  serve(name: string, slot: Slot): Dispose {
    return this.memory.serve(name, (call, payload) => {
      const { middleware } = slot.version.entry;
      if (middleware.length > 0 && (call.operation?.kind ?? "tool") === "tool") this.wrap(call, middleware, payload);
      else slot.queue.enter(call, payload);
    });
  }

  /** Sends the part of a call that lies inside `call.parent`: the next middleware, or at last the plugin itself. */
  descend(call: Call, { outer, rest: [layer, ...rest] = [] }: Layer, input: unknown): void {
    if (call.settled) return;
    call.tracker = this;
    try {
      call.to = layer ?? outer.to;
      const slot = this.find(call) ?? this.slot(call.to);
      call.layer = layer === undefined ? { outer } : { outer, rest };
      call.hops = outer.hops;
      call.key = outer.key;
      if (layer === undefined) call.operation = outer.operation;
      else call.limit(slot.version.entry.timeout ?? Number.POSITIVE_INFINITY);
      this.inFlight.add(call);
      call.input = input;
      const payload = copyJson(input, "INVALID_INPUT", this.core.limits.payload);
      if (layer !== undefined) return void slot.queue.enter(call, payload);
      call.isEffectful = outer.isEffectful;
      journalOf(call).innerStep(call, outer, () => slot.queue.enter(call, payload));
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

  watch(call: Call): void {
    this.inFlight.add(call);
  }

  settled(call: Call): void {
    this.inFlight.delete(call);
    if (call.error) call.error = this.redact(call.error);
    const slot = this.core.registry.slots.get(call.to);
    if (call.tookEffect) call.noteEffect();
    if (call.progress || (call.error && call.parent && (call.key || call.run.journal))) journalOf(call).ended(call);
    // The innermost layer is the same call as the outer one, which is the one that counts.
    if (call.layer && !call.layer.rest) {
      call.layer.outer.runningAt ||= call.runningAt;
      return;
    }
    if (slot) {
      const { stats } = slot;
      const runningAt = call.runningAt || (slot.isRemote ? call.startedAt : call.endedAt);
      stats.calls++;
      stats.waitTime += runningAt - call.startedAt;
      stats.runTime += call.endedAt - runningAt;
      if (call.error && call.error.code !== "PAUSED") stats.errors++;
    }
    if (call.error || slot?.version.logsCalls) this.log(call, slot);
  }

  slot(name: string): Slot {
    const { slots } = this.core.registry;
    const slot = slots.get(name);
    if (!slot) throw new ConclaveError("NOT_FOUND", noSuchPlugin(String(name), slots.keys()));
    return slot;
  }

  private find(call: Call): Slot | undefined {
    const { slots, retirements } = this.core.registry;
    return slots.get(call.to) ?? ((call.parent ?? retirements.formerFor(call)) && retirements.leaving.get(call.to));
  }

  private findTool(call: Call): Slot {
    const { slots } = this.core.registry;
    const owner = typeof call.to === "string" ? ownerOf(call.to, slots) : undefined;
    const slot = owner === undefined ? undefined : slots.get(owner);
    if (!owner || !slot || slot.version.instance?.traits.hasTools === false) return this.slot(call.to);
    call.operation = { kind: "tool", name: call.to.slice(owner.length + 1) };
    call.to = owner;
    return slot;
  }

  /** Applies the callee's limits, and gives it a private copy of the payload. */
  private admit(call: Call, slot: Slot, input: unknown): Json {
    const { limits } = this.core;
    if (call.hops > limits.hops) {
      throw new ConclaveError(
        "HOP_LIMIT",
        `more than ${limits.hops} calls deep (limits.hops): ${call.path.join(" -> ")}`,
      );
    }
    const payload = copyJson(input, "INVALID_INPUT", limits.payload);
    const { budget } = slot.version.entry;
    call.input = input;
    call.isEffectful = !call.isDecision && slot.mayHaveEffects;
    const approval = slot.version.entry.approval || (slot.isRemote && this.core.remote?.needsApproval(call.to));
    if (budget) call.budget = call.budget ? tighter(call.budget, budget) : budget;
    if (approval && call.operation?.kind !== "event" && !isToolListing(call)) call.approval = true;
    // A call from another process got its timeout when it arrived.
    if (!call.upstream) call.allow(slot.timeout);
    this.inFlight.add(call);
    return payload;
  }

  private forward(call: Call, slot: Slot, payload: Json): void {
    if (call.settled) return;
    if (slot.isRemote) {
      if (now() > call.deadline) return void call.expire();
      call.sentAt = now();
    }
    const transport = slot.isRemote ? this.core.remote : this.memory;
    if (!transport) call.reject(new ConclaveError("UNAVAILABLE", `not yet connected to the workers of "${call.to}"`));
    // An event never blocks its sender, not even with the part of a handler that runs before its first await.
    else if (call.operation?.kind === "event") setImmediate(() => call.settled || transport.send(call, payload));
    else transport.send(call, payload);
  }

  private wrap(outer: Call, middleware: string[], payload: Json): void {
    const inner = new Call(outer.run, outer, outer.from, outer.to, ({ error, output, details }) => {
      outer.details = details;
      if (error) outer.reject(error);
      else outer.resolve(output);
    });
    inner.sink = outer.sink;
    inner.history = outer.history;
    this.descend(inner, { outer, rest: middleware }, payload);
  }

  private redact(error: ConclaveError): ConclaveError {
    const message = this.core.secrets.redact(error.message);
    return message === error.message ? error : new ConclaveError(error.code, message, error.toJSON());
  }

  /** A failure is a warning where it began, and a debug line in each caller that it passes through. */
  private log(call: Call, slot: Slot | undefined): void {
    const { error } = call;
    const log = slot?.version.log ?? this.core.log;
    const fields = { run: call.run.id, duration: Math.round((call.endedAt - call.startedAt) * 100) / 100 };
    if (!error) return void log.debug(fields, "call finished");
    const isNews =
      !this.logged.has(error) &&
      !this.logged.has(error.cause as ConclaveError) &&
      error.code !== "CANCELLED" &&
      error.code !== "PAUSED";
    this.logged.add(error);
    const stack = error.code === "PLUGIN_FAILED" && isNews ? (error.cause as Error | undefined)?.stack : undefined;
    log[isNews ? "warn" : "debug"]({ ...fields, code: error.code, stack }, error.message);
  }
}

function isToolListing({ operation }: Call): boolean {
  return operation?.kind === "service" && operation.name.endsWith("#tools");
}

/** What a call makes may be needed again if that call can be retried. */
function needsJournal({ parent }: Call): boolean {
  return parent?.mayBeRetried === true;
}
