import { randomUUID } from "node:crypto";
import { STORE } from "../../config/plan.js";
import { Call, now } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import { bindOnRead, forgettable } from "../../protocol/plugin/bind.js";
import type {
  Chunk,
  Description,
  Dispose,
  EventHandler,
  Inspection,
  Log,
  NextOptions,
  Reply,
  RequestOptions,
  RunState,
  Service,
  ServiceClient,
  Spend,
  Utterance,
} from "../../protocol/plugin/context.js";
import type { HostContext } from "../../protocol/plugin/instance.js";
import { logOf } from "../../protocol/plugin/log.js";
import { serviceClient } from "../../protocol/plugin/service.js";
import type { Core } from "../core.js";
import type { Version } from "../lifecycle/version.js";
import { journalOf } from "../runs/journal/journal.js";
import { CORE_EVENTS, type Emission } from "./events.js";
import { eventDenial, isGranted, mayCall, requireCall, requireSpace } from "./grants.js";
import { runState } from "./run-state.js";

/** The `ctx` of a plugin in this process. An isolated plugin's `ctx` forwards every operation to one of these. */
export class PluginContext implements HostContext {
  // Private by the language and not only by type, so that logging a ctx shows nothing of the orchestrator.
  readonly #core: Core;
  readonly #version: Version;
  readonly #call: Call | undefined;

  constructor(core: Core, version: Version, call: Call | undefined) {
    this.#core = core;
    this.#version = version;
    this.#call = call;
  }

  get name(): string {
    return this.#version.entry.name;
  }
  get config(): unknown {
    return this.#version.instance?.config;
  }
  get self(): unknown {
    return this.#version.instance?.self;
  }
  get dir(): string {
    return this.#core.plan.source.dir;
  }
  get log(): Log {
    const log = (this.#call ? this.#version.log.child({ run: this.runId }) : this.#version.log) as Log;
    return logOf((level, args) => log[level](...args));
  }
  get runId(): string {
    return this.#call?.run.id ?? "";
  }
  get conversation(): string | undefined {
    return this.#call?.run.conversation;
  }
  get user(): string | undefined {
    return this.#call?.run.user;
  }
  get history(): Utterance[] | undefined {
    return this.#call?.history?.map((utterance) => ({ ...utterance }));
  }
  get caller(): string {
    return this.#call?.from ?? "";
  }
  get tool(): string | undefined {
    const operation = (this.#call?.layer?.outer ?? this.#call)?.operation;
    return operation?.kind === "tool" ? operation.name : undefined;
  }
  get idempotencyKey(): string {
    const call = this.#call?.layer?.outer ?? this.#call;
    return call ? `${call.run.id}:${call.ensureKey()}` : "";
  }
  get state(): RunState {
    return runState(this.#call, this.name, this.#core.limits.payload);
  }
  get deadline(): number {
    return this.#call?.deadline ?? Number.POSITIVE_INFINITY;
  }
  get signal(): AbortSignal {
    return (this.#call ?? this.#version).signal;
  }
  get streaming(): boolean {
    return this.#call?.sink !== undefined;
  }
  get target(): string | undefined {
    const layer = this.#call?.layer;
    if (!layer?.rest) return undefined;
    return this.tool === undefined ? layer.outer.to : `${layer.outer.to}.${this.tool}`;
  }

  get replaying(): boolean {
    return this.#call?.run.isReplay === true;
  }

  async inspect(): Promise<Inspection> {
    const call = this.#call;
    const none = { inputTokens: 0, outputTokens: 0 };
    const { chain = [], usage = none, runUsage = none } = call ?? {};
    const effects = call?.run.journal?.effects(call).filter(({ plugin }) => isGranted(this.#version, plugin)) ?? [];
    return { chain: chain.map((hop) => ({ ...hop, elapsed: now() - hop.startedAt })), usage, runUsage, effects };
  }

  async decide<T = Json>(name: string, choose: () => T | Promise<T>): Promise<T> {
    const earlier = this.#call?.run.journal && (await this.decided(name));
    return (earlier === undefined ? this.noteDecision(name, await choose()) : earlier) as T;
  }

  async decided(name: string): Promise<Json | undefined> {
    return this.#call?.run.journal?.decision(this.#call, name);
  }

  noteDecision(name: string, value: unknown): Json {
    const call = this.#call;
    const copy = () => copyJson(value, "INVALID_OUTPUT", this.#core.limits.payload);
    if (call && (call.run.journal || call.mayBeRetried)) journalOf(call).noteDecision(call, name, copy());
    return copy();
  }

  onAbort(listener: (reason: ConclaveError) => void): void {
    const guarded = (reason: ConclaveError) => this.#guard("an abort listener", () => listener(reason));
    if (this.#call) this.#call.onAbort(guarded);
    else this.#version.own(() => guarded(new ConclaveError("CANCELLED", `"${this.name}" was disposed`)));
  }

  request<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<T> {
    return this.#expect(to, options, (call) => this.#send(call, payload));
  }

  ask<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<Reply<T>> {
    return new Promise((resolve) => {
      this.#send(
        this.#open(to, options, (call) => resolve(call.reply() as Reply<T>)),
        payload,
      );
    });
  }

  notify(to: string, payload?: unknown): void {
    this.post(to, payload);
  }

  post(to: string, payload?: unknown): Promise<unknown> {
    return new Promise((resolve) => {
      const call = this.#open(to, undefined, resolve);
      call.detached = true;
      this.#send(call, payload);
    });
  }

  describe(name: string): Promise<Description> {
    return forgettable(this.#describe(name));
  }

  async #describe(name: string): Promise<Description> {
    requireCall(this.#version, name, this.runId);
    return this.#call?.run.journal?.describe(name) ?? this.#core.registry.describe(name);
  }

  next<T = Json>(input: unknown, options: NextOptions = {}): Promise<T> {
    const own = this.#call;
    const layer = own?.layer;
    if (!own || !layer?.rest) {
      const error = new ConclaveError("NOT_FOUND", `"${this.name}" was not called as middleware, so has no next`);
      return forgettable(Promise.reject(error));
    }
    const { outer } = layer;
    const {
      timeout,
      signal,
      stream = true,
      history = own.history,
      details: take = (all) => this.setDetails(all),
    } = options;
    const send = (call: Call) => {
      call.onSettle(({ details }) => details && this.#guard("a details callback", () => take(details)));
      this.#core.dispatcher.descend(call, layer, input);
    };
    return this.#expect(outer.to, { timeout, signal, stream, history }, send, outer.from);
  }

  write(chunk: string | Chunk): Promise<void> {
    const call = this.#call;
    return call?.sink && !call.settled ? forgettable(this.#write(call, chunk)) : Promise.resolve();
  }

  async #write(call: Call, chunk: string | Chunk): Promise<void> {
    const copy = copyJson(
      typeof chunk === "string" ? { type: "text", text: chunk } : chunk,
      "INVALID_OUTPUT",
      this.#core.limits.payload,
    );
    if (!isJsonObject(copy) || typeof copy.type !== "string") {
      throw new ConclaveError("INVALID_OUTPUT", "a chunk is a string, or an object with a type");
    }
    await call.write(copy as Chunk);
  }

  setDetails(details: object): void {
    const call = this.#call;
    if (!call || call.settled) return;
    const merged = call.details ? { ...call.details, ...details } : details;
    call.details = copyJson(merged, "INVALID_OUTPUT", this.#core.limits.payload) as JsonObject;
  }

  addUsage(spend: Spend): void {
    const { inputTokens = 0, outputTokens = 0, cost = 0, steps = 0 } = spend;
    // A negative amount would buy back a budget.
    if (
      !(
        Math.min(inputTokens, outputTokens, cost, steps) >= 0 &&
        Number.isFinite(inputTokens + outputTokens + cost + steps)
      )
    ) {
      throw new ConclaveError("INVALID_OUTPUT", "usage must be numbers that are not negative");
    }
    this.#call?.spend(spend);
  }

  emit(event: string, payload?: unknown): void {
    this.publish(event, payload);
  }

  publish(event: string, payload?: unknown): Promise<unknown> {
    return this.#core.events.emit(this.#emission(event, payload));
  }

  emitAndWait(event: string, payload?: unknown): Promise<void> {
    const deliver = async () => void (await this.#core.events.emitAndWait(this.#emission(event, payload)));
    return forgettable(deliver());
  }

  on(event: string, handler: EventHandler, { priority = this.#version.entry.priority } = {}): Dispose {
    if (this.#version.entry.isUninvited) {
      this.log.warn(`it will not hear "${event}" until the config names it, as in plugins: { "${this.name}": {} }`);
      return () => {};
    }
    const denial = eventDenial(this.#version.entry, event);
    if (denial) {
      this.log.warn({ code: denial.code }, denial.message);
      // This subscription stays, though nothing reaches it, so that `forget` fails and does not pass over the plugin.
      if (event !== "data.forgotten") return () => {};
    }
    const list = this.#version.subscriptions.get(event) ?? [];
    this.#version.subscriptions.set(event, list);
    const index = list.push({ handler: denial ? () => Promise.reject(denial) : handler, priority }) - 1;
    this.#core.events.invalidate();
    return this.#version.own(() => {
      list[index] = undefined;
      while (list.length && !list.at(-1)) list.pop();
      this.#core.events.invalidate();
    });
  }

  provide(name: string, service: Service): Dispose {
    const provider = this.#core.registry.providerOf(name);
    if (provider !== undefined && provider !== this.name) {
      throw new ConclaveError("CONFLICT", `the service name "${name}" belongs to "${provider}"`);
    }
    const { services } = this.#version;
    services.set(name, service);
    this.#core.remote?.changed();
    return this.#version.own(() => services.get(name) === service && services.delete(name));
  }

  service<T>(name: string): ServiceClient<T> {
    return serviceClient((method, args) =>
      this.#expect(this.#core.registry.providerOf(name) ?? name, undefined, (call) => {
        call.operation = { kind: "service", name, method };
        this.#send(call, args);
      }),
    );
  }

  every(ms: number, task: () => unknown): Dispose {
    const timer = setInterval(() => this.#guard("a timer", task), ms);
    return this.#version.own(() => clearInterval(timer));
  }

  defer(cleanup: () => unknown): void {
    this.#version.own(cleanup);
  }

  /** Makes a call below this one or, outside a run, the first call of a new run. */
  #open(to: string, options: RequestOptions | undefined, deliver: (call: Call) => void, from = this.name): Call {
    const parent = this.#call;
    const call = new Call(
      parent?.run ?? { id: randomUUID(), isStaging: this.#version.isStaging, startedBy: this.#version },
      parent,
      from,
      to,
      deliver,
    );
    if (options) {
      const { timeout, stream, signal } = options;
      call.step = options.step;
      call.approval = options.approval === true;
      call.isDecision = options.decision === true;
      call.takesOver = options.takesOver === true;
      call.history = options.history;
      call.sink = stream === true ? parent?.sink && ((chunk) => parent.write(chunk)) : stream || undefined;
      if (timeout !== undefined) {
        if (typeof timeout === "number" && timeout >= 0) call.limit(timeout);
        else call.reject(new ConclaveError("INVALID_INPUT", "timeout must be a number of milliseconds"));
      }
      if (signal) call.follow(signal);
    }
    if (parent?.settled) {
      const ended = new ConclaveError("CANCELLED", `"${this.name}" called "${to}" after its own call had ended`);
      if (!parent.error) this.log.warn(ended.message);
      call.abort(parent.aborted ? (parent.error as ConclaveError) : ended);
    }
    return call;
  }

  /** Opens a call, lets `send` send it, and gives its output or throws its error. */
  #expect<T>(to: string, options: RequestOptions | undefined, send: (call: Call) => void, from?: string): Promise<T> {
    const promise = new Promise<T>((resolve, reject) => {
      const deliver = (call: Call) => {
        if (!call.error) return resolve(call.output as T);
        queueMicrotask(() => forgettable(promise));
        reject(call.error);
      };
      send(this.#open(to, options, deliver, from));
    });
    return promise;
  }

  #send(call: Call, payload: unknown): void {
    try {
      if (this.#version.entry.permissions) {
        const { to, run, operation } = call;
        requireCall(this.#version, to, run.id, operation?.name);
        if (operation?.kind === "service" && operation.name === STORE) {
          requireSpace(this.#version, run, operation.method, payload);
        }
      }
    } catch (error) {
      return void call.reject(error);
    }
    this.#core.dispatcher.send(call, payload);
  }

  #emission(event: string, payload: unknown): Emission {
    if (CORE_EVENTS.has(event)) throw new ConclaveError("PERMISSION_DENIED", `only the core can emit "${event}"`);
    return {
      event,
      payload: copyJson(payload, "INVALID_INPUT", this.#core.limits.payload),
      from: this.name,
      run: this.#call?.run,
      parent: this.#call,
      mayReach: (plugin) => mayCall(this.#version, plugin, this.runId),
    };
  }

  async #guard(what: string, task: () => unknown): Promise<void> {
    try {
      await task();
    } catch (error) {
      this.log.error({ err: error }, `${what} failed`);
    }
  }
}

bindOnRead(PluginContext);
