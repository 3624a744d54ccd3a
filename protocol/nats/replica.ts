import type { Msg, Subscription } from "@nats-io/transport-node";
import type { Handler } from "../call/transport.js";
import { ConclaveError } from "../errors.js";
import type { Request } from "../wire/message.js";
import type { Bus } from "./bus.js";
import type { Inbound } from "./decode.js";
import type { TransportHost } from "./host.js";
import { Incoming } from "./incoming.js";
import { type Notice, type PayloadOf, TICK } from "./notices.js";
import { keyOf, type RequestKey } from "./request-ids.js";
import { MAX_STALL } from "./roster.js";
import { fetchRequest } from "./steps.js";
import { QUEUE_GROUP } from "./subjects.js";

/** Ticks without a word from a caller, after which the server is asked whether it is still there. */
const PROBE_AFTER = 6;
/** Ticks after which a silent caller's runs stop here: before its lease ends, and another process can take them over. */
const STOP_RECORDED_AFTER = 20;

/** The calls of one other process, by their ids. */
type Caller = { calls: Map<RequestKey, Incoming>; inbox: string; silence: number };

/** This process as one of the replicas of a plugin. */
export class Replica {
  private readonly callers = new Map<string, Caller>();
  /** Calls that had to wait when they came, oldest first. */
  private readonly waiting = new Set<Incoming>();
  /** Other replicas that have calls waiting, and for how many more ticks that is believed. */
  private readonly backlogs = new Map<string, number>();
  private readonly everyReplica: string;
  private readonly notices: Subscription;
  private queue: Subscription | undefined;
  private arrivals = 0;
  private isDraining = false;

  constructor(
    private readonly name: string,
    private readonly handler: Handler,
    private readonly bus: Bus,
    private readonly host: TransportHost,
  ) {
    this.everyReplica = bus.subjects.each(name);
    this.notices = bus.reader.listen(this.everyReplica, (message) => this.onNotice(message));
    this.resume();
  }

  /** Whether this replica has no call, and no answer that its sender may still ask for. */
  get isIdle(): boolean {
    return this.callers.size === 0;
  }

  get isServing(): boolean {
    return this.queue !== undefined;
  }

  resume(): void {
    const { bus } = this;
    const accept = (message: Inbound, via: Msg) => message.to === this.name && this.accept(message, via);
    this.isDraining = false;
    this.queue ??= bus.reader.listen(bus.subjects.call(this.name), accept, { queue: QUEUE_GROUP });
  }

  /** Leaves the queue group. What was on its way here is still taken. */
  async drain(hasPeers: boolean): Promise<void> {
    const { queue } = this;
    this.queue = undefined;
    if (this.bus.isUp) await queue?.drain().catch(() => {});
    else queue?.unsubscribe();
    this.isDraining = !this.queue;
    if (hasPeers) this.redirectWaiting(Infinity, undefined);
    // A shutdown waits only for calls, so a large request that is still being fetched is handed back.
    for (const { calls } of this.isDraining ? this.callers.values() : []) {
      for (const incoming of calls.values()) if (!incoming.call && !incoming.isOver) incoming.redirect(undefined);
    }
  }

  close(): void {
    this.notices.unsubscribe();
  }

  /** Takes a request, or a notify that is a call. */
  accept(message: Inbound, via: Msg): boolean {
    if (message.kind === "response" || (message.kind === "notify" && message.topic !== undefined)) return false;
    const request: Request =
      message.kind === "request" ? message : { ...message, kind: "request", detached: true, sender: undefined };
    const hasBodies = request.body || request.stepBodies;
    if (hasBodies && !request.sender) return false;
    const caller = request.sender === undefined ? undefined : this.caller(request.sender);
    const key = keyOf(request.id);
    if (caller?.calls.has(key)) return false;
    const replyTo = caller?.inbox ?? (message.kind === "request" ? via.reply : undefined);
    const incoming = new Incoming(this.bus, request, replyTo, ++this.arrivals, this.onOver);
    caller?.calls.set(key, incoming);
    // After a stall, the sender may have given the call up already.
    const catchingUp = this.bus.catchUp();
    if (this.isDraining && caller) incoming.redirect(undefined);
    else if (!hasBodies && !catchingUp) this.start(incoming, request);
    else {
      Promise.resolve(catchingUp)
        .then(() => fetchRequest(this.bus, request, () => !incoming.isOver))
        .then((whole) => incoming.isOver || this.start(incoming, whole))
        .catch((error) => incoming.fail(ConclaveError.from(error)));
    }
    return true;
  }

  /** Takes a notice from a caller or from another replica. */
  onNotice(message: Inbound): boolean {
    const { sender } = message;
    if (message.kind !== "notify" || message.topic === undefined || !sender) return false;
    // Calls that arrive while a large check is fetched are newer than it.
    const { arrivals } = this;
    const isKnown = ["check", "cancel", "ack", "resend", "backlog", "steal"].includes(message.topic);
    if (isKnown) this.bus.reader.withBody(message, (whole) => this.applyNotice(sender, whole, arrivals));
    return isKnown;
  }

  /** `isWorker` says whether a process is known by its pulse to be alive. */
  tick(isWorker: (node: string) => boolean): void {
    const { bus } = this;
    for (const [node, ticks] of this.backlogs) ticks ? this.backlogs.set(node, ticks - 1) : this.backlogs.delete(node);
    for (const incoming of this.waiting) if (!incoming.isMovable) this.waiting.delete(incoming);
    if (this.waiting.size) bus.notify(this.everyReplica, "backlog", null, { to: this.name });
    for (const [node, caller] of this.callers) {
      if (++caller.silence < PROBE_AFTER) continue;
      void bus.isGone(node).then((isGone) => isGone && caller.silence >= PROBE_AFTER && this.stopCallsOf(caller));
      if (caller.silence >= STOP_RECORDED_AFTER && !isWorker(node))
        this.stopCallsOf(caller, (incoming) => recordsSteps(incoming, this.host));
      // A caller sends again a call that no replica knows, so each is kept until its caller has given up too.
      // If this worker is the one that is cut off, that takes as long as a stall.
      if (caller.silence < PROBE_AFTER + Math.max((2 * bus.settings.maxOutage) / TICK, MAX_STALL)) continue;
      for (const incoming of caller.calls.values())
        if (!incoming.call?.request.detached || incoming.isOver) incoming.discard();
      this.callers.delete(node);
    }
  }

  /** Forgives the callers their silence, as they may reconnect later than this process. */
  reconnected(): void {
    for (const caller of this.callers.values()) caller.silence = 0;
  }

  private caller(node: string): Caller {
    let caller = this.callers.get(node);
    if (!caller) {
      caller = { calls: new Map(), inbox: this.bus.subjects.inbox(node), silence: 0 };
      this.callers.set(node, caller);
    }
    caller.silence = 0;
    return caller;
  }

  /** Holds a call to this worker's `idempotent: false`, whatever its sender's config says. */
  private start(incoming: Incoming, request: Request): void {
    const { repeat, sender, key } = request;
    // A sender gives a key to every call that it may repeat.
    const mayRepeat = repeat ?? (sender !== undefined && key !== undefined);
    if (!mayRepeat || this.host.entry(this.name)?.idempotent) return void this.run(incoming, request);
    if (repeat) {
      const message = `a call to "${this.name}" was lost. It may have run, and is not repeated, as it is not idempotent`;
      return void incoming.fail(new ConclaveError("PLUGIN_CRASHED", message));
    }
    incoming.forbidRepeat();
    void this.bus.roundTrip().then(() => incoming.isOver || this.run(incoming, request));
  }

  private run(incoming: Incoming, request: Request): void {
    this.handler(incoming.begin(request, this.host), request.payload ?? null);
    if (!incoming.isMovable) return;
    if (this.waiting.size === 0) this.bus.notify(this.everyReplica, "backlog", null, { to: this.name });
    this.waiting.add(incoming);
  }

  private applyNotice(sender: string, message: Notice, arrivals: number): void {
    const calls = this.callers.get(sender)?.calls;
    const incoming = calls?.get(keyOf(message.replyTo ?? ""));
    if (message.topic === "check") this.check(sender, message.payload, arrivals);
    else if (message.topic === "ack") incoming?.confirm(message.payload);
    else if (message.topic === "resend") incoming?.resend(message.payload);
    else if (message.topic === "steal") this.redirectWaiting(message.payload, sender);
    else if (message.topic === "cancel") {
      incoming?.discard(new ConclaveError(message.payload.code, message.payload.message));
    } else if (sender !== this.bus.id) {
      this.backlogs.set(sender, 2);
      this.steal();
    }
  }

  /** Forgets the calls that the sender no longer lists, and tells it how far the others have got. */
  private check(sender: string, { round, calls: open }: PayloadOf<"check">, arrivals: number): void {
    const caller = this.caller(sender);
    const { calls } = caller;
    const listed = new Map(Object.entries(open).map(([id, taken]) => [keyOf(id), taken]));
    const held: [string, number][] = [];
    caller.calls = new Map();
    for (const [key, incoming] of calls) {
      const taken = listed.get(key);
      if (taken === undefined && incoming.arrival <= arrivals) incoming.discard();
      else caller.calls.set(key, incoming);
      if (taken === undefined || incoming.isCutOffByShutdown) continue;
      incoming.confirm(taken);
      held.push([incoming.id, incoming.sent]);
    }
    if (caller.calls.size === 0) this.callers.delete(sender);
    this.bus.notify(caller.inbox, "status", { round, calls: Object.fromEntries(held) }, { to: this.name });
  }

  /** Fails a silent caller's calls. The answers are kept, so that it learns that they have run if it comes back. */
  private stopCallsOf({ calls }: Caller, isChosen = (_: Incoming) => true): void {
    const reason = `the call to "${this.name}" was stopped, as its sender had gone silent`;
    for (const incoming of calls.values()) {
      if (incoming.isOver || incoming.call?.request.detached || !isChosen(incoming)) continue;
      incoming.fail(new ConclaveError("UNAVAILABLE", reason, { retryable: false }));
    }
  }

  private readonly onOver = (incoming: Incoming): void => {
    this.waiting.delete(incoming);
    // The call's place in the queue is free only once it has settled.
    if (this.backlogs.size) setImmediate(() => this.steal());
  };

  private steal(): void {
    const room = this.queue ? this.host.room(this.name) : 0;
    const nodes = [...this.backlogs.keys()];
    const node = nodes[Math.floor(Math.random() * nodes.length)];
    if (room > 0 && node) this.bus.notify(this.bus.subjects.inbox(node), "steal", room, { to: this.name });
  }

  private redirectWaiting(count: number, node: string | undefined): void {
    let given = 0;
    for (const incoming of this.waiting) {
      if (given >= count) return;
      this.waiting.delete(incoming);
      if (!incoming.isMovable) continue;
      incoming.redirect(node);
      given++;
    }
  }
}

function recordsSteps({ call }: Incoming, host: TransportHost): boolean {
  return Boolean(call?.children?.length && host.isRecorded(call));
}
