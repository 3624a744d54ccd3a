import { ConclaveError } from "../../protocol/errors.js";
import type { Json, JsonObject } from "../../protocol/json.js";
import {
  type CallOptions,
  checkChunk,
  checkDecision,
  checkEmit,
  checkFunction,
  checkKey,
  checkName,
  checkOptions,
  checkService,
  checkSpend,
  checkSubscription,
  checkTimer,
  mergeDetails,
  refusedReply,
} from "../../protocol/plugin/arguments.js";
import { bindOnRead, forgettable } from "../../protocol/plugin/bind.js";
import type {
  Chunk,
  Context,
  Description,
  Dispose,
  EventHandler,
  Log,
  NextOptions,
  Reply,
  RequestOptions,
  Service,
  ServiceClient,
  Spend,
  Utterance,
} from "../../protocol/plugin/context.js";
import type { LocalInstance } from "../../protocol/plugin/instance.js";
import { logOf } from "../../protocol/plugin/log.js";
import { invokeService, serviceClient } from "../../protocol/plugin/service.js";
import { WaitRequests } from "../../protocol/plugin/wait-requests.js";
import type { Period, QuestionOptions, SleepOptions, WaitRequest } from "../../protocol/plugin/waits.js";
import type { CallFields, PluginSpec } from "../frames.js";
import type { HostClient } from "./host-client.js";
import { logEntry } from "./log-entry.js";

/** What all the contexts in one worker share. */
export interface LoadedPlugin {
  readonly host: HostClient;
  readonly spec: PluginSpec;
  readonly instance: LocalInstance;
  readonly cleanups: (() => unknown)[];
}

/** A plugin's `ctx` in a worker. Each operation goes to the host's context of the same call, which decides on it. */
export class GuestContext implements Context {
  readonly runId: string;
  readonly conversation: string | undefined;
  readonly user: string | undefined;
  readonly claims: Context["claims"];
  readonly history: Utterance[] | undefined;
  readonly caller: string;
  readonly idempotencyKey: string;
  readonly deadline: number;
  readonly streaming: boolean;
  readonly replaying: boolean;
  readonly resuming: boolean;
  readonly target: string | undefined;
  readonly tool: string | undefined;
  readonly #guest: LoadedPlugin;
  readonly #id: number;
  #reason?: ConclaveError;
  #listeners?: ((reason: ConclaveError) => void)[];
  #signal?: AbortSignal;
  #details?: JsonObject;
  #waits?: WaitRequests;

  constructor(guest: LoadedPlugin, id: number, fields: CallFields) {
    this.#guest = guest;
    this.#id = id;
    this.runId = fields.runId ?? "";
    this.conversation = fields.conversation;
    this.user = fields.user;
    this.claims = fields.claims;
    this.history = fields.history;
    this.caller = fields.caller ?? "";
    this.idempotencyKey = fields.idempotencyKey ?? "";
    this.deadline = fields.deadline ?? Infinity;
    this.streaming = fields.streaming ?? false;
    this.replaying = fields.replaying ?? false;
    this.resuming = fields.resuming ?? false;
    this.target = fields.target;
    this.tool = fields.tool;
  }

  static abort(ctx: GuestContext, reason: ConclaveError): void {
    if (ctx.#reason) return;
    ctx.#reason = reason;
    for (const listener of ctx.#listeners ?? []) {
      try {
        listener(reason);
      } catch (error) {
        ctx.log.warn({ err: error }, "an abort listener failed");
      }
    }
  }

  get name(): string {
    return this.#guest.spec.name;
  }

  get dir(): string {
    return this.#guest.spec.dir;
  }

  get config(): unknown {
    return this.#guest.instance.config;
  }

  get self(): unknown {
    return this.#guest.instance.self;
  }

  get log(): Log {
    return logOf((level, args) => this.#tell("log", level, ...logEntry(args)));
  }

  get state(): Context["state"] {
    return {
      get: (key) => this.#ask("state.get", () => [checkKey(key, "a key")]),
      set: (key, value) => {
        // It throws rather than rejects, so that a value is not lost unseen when nobody awaits it.
        const args = [checkKey(key, "a key"), this.#guest.host.copy(value)];
        return this.#ask("state.set", () => args);
      },
      shared: () => this.#ask("state.shared"),
    };
  }

  inspect(): ReturnType<Context["inspect"]> {
    return this.#ask("inspect");
  }

  async decide<T = Json>(name: string, choose: () => T | Promise<T>): Promise<T> {
    const key = checkDecision(name, choose);
    const earlier = await this.#ask<T | undefined>("decided", () => [key]);
    if (earlier !== undefined) return earlier;
    const choice = this.#guest.host.copy(await choose(), "INVALID_OUTPUT");
    return this.#ask("noteDecision", () => [key, choice]);
  }

  question<T = Json>(question: QuestionOptions<T>): Promise<T> {
    return this.#wait((requests) => requests.question(question)) as Promise<T>;
  }

  sleep(period: Period, options?: SleepOptions): Promise<void> {
    return forgettable(this.#wait((requests) => requests.sleep(period, options)).then(() => {}));
  }

  get signal(): AbortSignal {
    if (!this.#signal) {
      const controller = new AbortController();
      this.#signal = controller.signal;
      this.onAbort((reason) => controller.abort(reason));
    }
    return this.#signal;
  }

  onAbort(listener: (reason: ConclaveError) => void): void {
    checkFunction(listener, "an abort listener");
    this.#listeners ??= [];
    if (this.#reason) listener(this.#reason);
    else this.#listeners.push(listener);
  }

  request<T = Json>(to: string, payload?: unknown, options: RequestOptions = {}): Promise<T> {
    return this.#ask("request", () => [checkName(to, "a plugin"), payload], options);
  }

  ask<T = Json>(to: string, payload?: unknown, options: RequestOptions = {}): Promise<Reply<T>> {
    return this.#ask<Reply<T>>("ask", () => [checkName(to, "a plugin"), payload], options).catch(refusedReply);
  }

  next<T = Json>(input: unknown, options: NextOptions = {}): Promise<T> {
    return this.#ask("next", () => [input], options);
  }

  notify(to: string, payload?: unknown): void {
    checkName(to, "a plugin");
    try {
      this.#tell("notify", to, payload);
    } catch (error) {
      this.log.warn(`could not notify "${to}": ${(error as Error).message}`);
    }
  }

  describe(name: string): Promise<Description> {
    return this.#ask("describe", () => [checkName(name, "a plugin")]);
  }

  write(chunk: string | Chunk): Promise<void> {
    if (!this.streaming) return Promise.resolve();
    return this.#ask("write", () => [checkChunk(chunk, this.#guest.host.maxPayload)]);
  }

  setDetails(details: object): void {
    const merged = mergeDetails(this.#details, details, this.#guest.host.maxPayload);
    this.#details = merged;
    const keys = Object.keys(details ?? {});
    const removed = keys.filter((key) => !Object.hasOwn(merged, key));
    this.#tell("setDetails", Object.fromEntries(keys.map((key) => [key, merged[key]])), removed);
  }

  addUsage(spend: Spend): void {
    this.#tell("addUsage", checkSpend(spend));
  }

  emit(event: string, payload?: unknown): void {
    this.#tell("emit", checkEmit(event), payload);
  }

  emitAndWait(event: string, payload?: unknown): Promise<void> {
    return this.#ask("emitAndWait", () => [checkEmit(event), payload]);
  }

  announce(event: string, payload?: unknown): Promise<void> {
    return this.#ask("announce", () => [checkEmit(event), payload]);
  }

  on(event: string, handler: EventHandler, options?: { priority?: number }): Dispose {
    const amount = checkSubscription(event, handler, options);
    return this.#guest.host.register(this.#id, { kind: "on", name: event, amount }, async (payload, ctx) => {
      await handler(payload, ctx);
    });
  }

  provide(name: string, service: Service): Dispose {
    checkService(name, service);
    return this.#guest.host.register(this.#id, { kind: "provide", name }, (payload, ctx) => {
      const [method, args] = payload as [string, Json[]];
      return invokeService(name, service, method, args, ctx);
    });
  }

  service<T>(name: string): ServiceClient<T> {
    checkName(name, "a service");
    return serviceClient((method, args) => this.#ask("service", () => [name, method, args]));
  }

  every(ms: number, task: () => unknown): Dispose {
    checkTimer(ms, task);
    return this.#guest.host.register(this.#id, { kind: "every", name: "", amount: ms }, async () => {
      await task();
    });
  }

  spawn(): Promise<never> {
    const message = `"${this.name}" runs in a worker, where it cannot start a program; call a plugin with use: command`;
    return forgettable(Promise.reject(new ConclaveError("PERMISSION_DENIED", message)));
  }

  defer(cleanup: () => unknown): void {
    this.#guest.cleanups.push(checkFunction(cleanup, "a cleanup"));
  }

  #wait(make: (requests: WaitRequests) => WaitRequest): Promise<Json> {
    const requests = this.#waits ?? new WaitRequests();
    this.#waits = requests;
    return this.#ask("wait", () => [make(requests)]);
  }

  #tell(name: string, ...args: unknown[]): void {
    this.#guest.host.tell(this.#id, name, args);
  }

  /** `checkArgs` gives the arguments. What it throws rejects the promise. */
  #ask<T>(name: string, checkArgs = (): unknown[] => [], options?: CallOptions): Promise<T> {
    try {
      const args = checkArgs();
      const checked = options === undefined ? undefined : (checkOptions(options) ?? {});
      return forgettable(this.#guest.host.ask(this.#id, name, args, checked) as Promise<T>);
    } catch (error) {
      return forgettable(Promise.reject(error));
    }
  }
}

bindOnRead(GuestContext);
