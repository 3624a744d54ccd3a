import { STORE } from "../../config/plan.js";
import type { Call } from "../../protocol/call/call.js";
import { signalOf } from "../../protocol/call/cancellation.js";
import { writeChunk } from "../../protocol/call/chunks.js";
import { outerOf } from "../../protocol/call/lineage.js";
import { replyOf } from "../../protocol/call/replies.js";
import { ConclaveError } from "../../protocol/errors.js";
import { copyJson, type Json, type JsonObject } from "../../protocol/json.js";
import {
  checkChunk,
  checkDecision,
  checkFunction,
  checkName,
  checkOptions,
  checkSpend,
  mergeDetails,
  refusedReply,
} from "../../protocol/plugin/arguments.js";
import { bindOnRead, forgettable } from "../../protocol/plugin/bind.js";
import type {
  Chunk,
  Description,
  Dispose,
  EventHandler,
  Inspection,
  Log,
  NextOptions,
  Program,
  Reply,
  RequestOptions,
  RunState,
  Service,
  ServiceClient,
  SpawnOptions,
  Spend,
  Utterance,
} from "../../protocol/plugin/context.js";
import type { HostContext } from "../../protocol/plugin/instance.js";
import { logOf } from "../../protocol/plugin/log.js";
import { serviceClient } from "../../protocol/plugin/service.js";
import { WaitRequests } from "../../protocol/plugin/wait-requests.js";
import type { Period, QuestionOptions, SleepOptions, WaitRequest } from "../../protocol/plugin/waits.js";
import { type Awaitable, isThenable } from "../../protocol/util/awaitable.js";
import type { ActiveConfig } from "../lifecycle/active-config.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import { type Mask, maskReply } from "../runs/mask.js";
import { noteDecision } from "./decisions.js";
import type { Describer } from "./describer.js";
import { announce, emissionOf } from "./emissions.js";
import type { Emission, Events } from "./events.js";
import { requireCall } from "./grants.js";
import { inspect } from "./inspection.js";
import { findJournal, recordingOf } from "./journal/journal.js";
import { guard, provide, repeat, subscribe } from "./registering.js";
import type { CallKind, Requests } from "./requests.js";
import { runState } from "./run-state.js";
import { waitFor } from "./waiting.js";

export interface ContextDeps {
  config: ActiveConfig;
  registry: Pick<Registry, "slots" | "providerOf" | "coordinatorOf" | "pluginOf" | "store">;
  requests: Requests;
  describer: Describer;
  events: Pick<Events, "emit" | "emitAndWait" | "audienceOf">;
}

/**
 * The `ctx` of a plugin in this process. It ties each operation to its plugin and its call, and leaves the work to the
 * files beside it. An isolated plugin's `ctx` forwards every operation to one of these.
 */
export class PluginContext implements HostContext {
  // These are private by the language and not only by type, so that logging a ctx shows nothing of the orchestrator.
  readonly #deps: ContextDeps;
  readonly #version: Version;
  readonly #call: Call | undefined;
  #signal: AbortSignal | undefined;
  #waits: WaitRequests | undefined;

  constructor(deps: ContextDeps, version: Version, call: Call | undefined) {
    this.#deps = deps;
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
    return this.#deps.config.plan.source.dir;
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

  /** A copy, so that no plugin can change what another is told about the user. */
  get claims(): JsonObject | undefined {
    const claims = this.#call?.run.claims;
    return claims && (copyJson(claims, "INVALID_INPUT", Infinity) as JsonObject);
  }
  get history(): Utterance[] | undefined {
    return this.#call?.request.history?.map((utterance) => ({ ...utterance }));
  }
  get caller(): string {
    return this.#call?.from ?? "";
  }
  get tool(): string | undefined {
    const operation = this.#call && outerOf(this.#call).request.operation;
    return operation?.kind === "tool" ? operation.name : undefined;
  }
  /** The pieces are joined, since a sum of strings slows `JSON.stringify` for the whole frame that holds it. */
  get idempotencyKey(): string {
    return this.#call ? [this.runId, outerOf(this.#call).name()].join(":") : "";
  }
  get state(): RunState {
    return runState(this.#call, this.name, this.#deps.config.limits.payload, this.#mask());
  }
  get deadline(): number {
    return this.#call?.clock.deadline ?? Number.POSITIVE_INFINITY;
  }
  get signal(): AbortSignal {
    this.#signal ??= this.#call ? signalOf(this.#call) : this.#version.signal;
    return this.#signal;
  }
  get streaming(): boolean {
    return this.#call?.request.sink !== undefined;
  }
  get resuming(): boolean {
    return this.#call !== undefined && findJournal(this.#call.run)?.mode === "resume";
  }
  get replaying(): boolean {
    return this.#call?.run.isReplay === true;
  }
  get target(): string | undefined {
    const layer = this.#call?.request.layer;
    if (!layer?.rest) return undefined;
    return this.tool === undefined ? layer.outer.to : `${layer.outer.to}.${this.tool}`;
  }

  inspect(): Promise<Inspection> {
    return inspect(this.#call, this.#version, this.#deps.registry);
  }

  async decide<T = Json>(name: string, choose: () => T | Promise<T>): Promise<T> {
    const key = checkDecision(name, choose);
    const earlier = this.#call && findJournal(this.#call.run) && (await this.decided(key));
    if (earlier !== undefined) return earlier as T;
    const chosen = choose();
    return this.noteDecision(key, isThenable(chosen) ? await chosen : chosen) as T;
  }

  startOver(): void {
    if (this.#call) findJournal(this.#call.run)?.startOver(this.#call);
  }

  noteBranch(): void {
    this.#call?.noteBranch();
  }

  async decided(name: string): Promise<Json | undefined> {
    return this.#call && findJournal(this.#call.run)?.decisions.find(this.#call, name);
  }

  noteDecision(name: string, value: unknown): Awaitable<Json> {
    return noteDecision(this.#call, this.#version, name, value, this.#deps.config.limits.payload, this.#mask());
  }

  question<T = Json>(question: QuestionOptions<T>): Promise<T> {
    return this.#wait((requests) => requests.question(question)) as Promise<T>;
  }

  sleep(period: Period, options?: SleepOptions): Promise<void> {
    return forgettable(this.#wait((requests) => requests.sleep(period, options)).then(() => {}));
  }

  async wait(request: WaitRequest): Promise<Json> {
    const call = this.#call;
    if (!call) throw new ConclaveError("PERMISSION_DENIED", `"${this.name}" cannot wait outside a run`);
    if (call.settled)
      throw call.error ?? new ConclaveError("CANCELLED", `"${this.name}" waited after its call had ended`);
    const copy = copyJson(request, "INVALID_INPUT", this.#deps.config.limits.payload) as WaitRequest;
    return structuredClone(await waitFor(call, copy));
  }

  onAbort(listener: (reason: ConclaveError) => void): void {
    checkFunction(listener, "an abort listener");
    const guarded = (reason: ConclaveError) => guard(this, "an abort listener", () => listener(reason));
    if (this.#call) this.#call.onAbort(guarded);
    else this.#version.registrations.own(() => guarded(new ConclaveError("CANCELLED", `"${this.name}" was disposed`)));
  }

  request<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<T> {
    return outputOf((deliver) => this.#send(to, payload, options, deliver));
  }

  ask<T = Json>(to: string, payload?: unknown, options?: RequestOptions): Promise<Reply<T>> {
    return new Promise((resolve) => {
      try {
        this.#send(to, payload, options, (call) => resolve(replyOf(call) as Reply<T>));
      } catch (error) {
        resolve(refusedReply(error));
      }
    });
  }

  notify(to: string, payload?: unknown): void {
    this.post(checkName(to, "a plugin"), payload);
  }

  post(to: string, payload?: unknown): Promise<unknown> {
    return new Promise((resolve) => this.#send(to, payload, undefined, resolve, { detached: true }));
  }

  describe(name: string): Promise<Description> {
    const describe = async () => {
      checkName(name, "a plugin");
      requireCall(this.#version, name, this.runId, this.#deps.registry.pluginOf(name));
      const recorded = this.#call && recordingOf(this.#call.run)?.describe(name);
      return await (recorded ?? this.#deps.describer.describe(name));
    };
    return forgettable(describe());
  }

  next<T = Json>(input: unknown, given?: NextOptions): Promise<T> {
    return outputOf((deliver) => {
      const options = checkOptions(given) ?? {};
      const { details: take = (all) => this.setDetails(all) } = options;
      const isSent = this.#deps.requests.next(this.#version, this.#call, input, options, (call) => {
        const { details } = call;
        if (details) guard(this, "a details callback", () => take(details));
        deliver(call);
      });
      if (!isSent) throw new ConclaveError("NOT_FOUND", `"${this.name}" was not called as middleware, so has no next`);
    });
  }

  write(chunk: string | Chunk): Promise<void> {
    const call = this.#call;
    if (!call?.request.sink || call.settled) return Promise.resolve();
    const write = async () => void (await writeChunk(call, checkChunk(chunk, this.#deps.config.limits.payload)));
    return forgettable(write());
  }

  setDetails(details: object): void {
    const call = this.#call;
    const merged = mergeDetails(call?.details, details, this.#deps.config.limits.payload);
    if (call && !call.settled) call.setDetails(merged);
  }

  addUsage(spend: Spend): void {
    const checked = checkSpend(spend);
    this.#call?.spend(checked);
  }

  emit(event: string, payload?: unknown): void {
    this.publish(event, payload);
  }

  publish(event: string, payload?: unknown): Promise<unknown> {
    return this.#deps.events.emit(this.#emission(event, payload));
  }

  announce(event: string, payload?: unknown): Promise<void> {
    const store = async () => announce(this.#deps.events, this.#emission(event, payload));
    return forgettable(store());
  }

  emitAndWait(event: string, payload?: unknown): Promise<void> {
    const deliver = async () => void (await this.#deps.events.emitAndWait(this.#emission(event, payload)));
    return forgettable(deliver());
  }

  on(event: string, handler: EventHandler, options?: { priority?: number }): Dispose {
    return subscribe(this.#version, this.log, event, handler, options);
  }

  provide(name: string, service: Service): Dispose {
    return provide(this.#version, this.#deps.registry, name, service);
  }

  service<T>(name: string): ServiceClient<T> {
    checkName(name, "a service");
    return serviceClient((method, args) => {
      const to = this.#deps.registry.providerOf(name) ?? name;
      const operation = { kind: "service", name, method } as const;
      const reply = outputOf((deliver) => this.#send(to, args, undefined, deliver, { operation }));
      const mask = to === STORE ? undefined : this.#mask();
      return mask ? forgettable(maskReply(reply, mask)) : reply;
    });
  }

  every(ms: number, task: () => unknown): Dispose {
    return repeat(this.#version, this.log, ms, task);
  }

  spawn(options: SpawnOptions): Promise<Program> {
    return forgettable(this.#version.loader.spawn(options, this));
  }

  defer(cleanup: () => unknown): void {
    this.#version.registrations.own(checkFunction(cleanup, "a cleanup"));
  }

  #send(
    to: string,
    input: unknown,
    options: RequestOptions | undefined,
    deliver: (call: Call) => void,
    kind?: CallKind,
  ): void {
    const name = checkName(to, "a plugin");
    this.#deps.requests.send(this.#version, this.#call, name, input, checkOptions(options), deliver, kind);
  }

  #wait(make: (requests: WaitRequests) => WaitRequest): Promise<Json> {
    this.#waits ??= new WaitRequests();
    const wait = async (requests: WaitRequests) => this.wait(make(requests));
    return forgettable(wait(this.#waits));
  }

  /** What a resume will read masked from the record is masked in the first attempt too, or the two could differ. */
  #mask(): Mask | undefined {
    return this.#call && this.#deps.config.plan.middleware.length ? recordingOf(this.#call.run)?.mask : undefined;
  }

  #emission(event: string, payload: unknown): Emission {
    return emissionOf(this.#call, this.#version, event, payload, this.#deps.config.limits.payload);
  }
}

bindOnRead(PluginContext);

/** The output of the call that `send` makes, or its error. A failure that nobody awaits does not end the process. */
function outputOf<T>(send: (deliver: (call: Call) => void) => void): Promise<T> {
  const promise = new Promise<T>((resolve, reject) => {
    const settle = ({ error, output }: { error: unknown; output?: Json }) => {
      if (!error) return resolve(output as T);
      queueMicrotask(() => forgettable(promise));
      reject(error);
    };
    try {
      send(settle);
    } catch (error) {
      settle({ error });
    }
  });
  return promise;
}
