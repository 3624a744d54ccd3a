import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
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
import { logOf } from "../../protocol/plugin/log.js";
import { invokeService, serviceClient } from "../../protocol/plugin/service.js";
import type { Facts } from "../frames.js";
import type { Guest } from "./guest.js";
import { logEntry } from "./log-entry.js";

/** A plugin's `ctx` in a worker. Each operation goes to the host's context of the same call, which decides on it. */
export class GuestContext implements Context {
  readonly runId: string;
  readonly conversation: string | undefined;
  readonly user: string | undefined;
  readonly history: Utterance[] | undefined;
  readonly caller: string;
  readonly idempotencyKey: string;
  readonly deadline: number;
  readonly streaming: boolean;
  readonly replaying: boolean;
  readonly target: string | undefined;
  readonly tool: string | undefined;
  readonly #guest: Guest;
  readonly #id: number;
  #reason?: ConclaveError;
  #listeners?: ((reason: ConclaveError) => void)[];
  #signal?: AbortSignal;

  constructor(guest: Guest, id: number, facts: Facts) {
    this.#guest = guest;
    this.#id = id;
    this.runId = facts.runId ?? "";
    this.conversation = facts.conversation;
    this.user = facts.user;
    this.history = facts.history;
    this.caller = facts.caller ?? "";
    this.idempotencyKey = facts.idempotencyKey ?? "";
    this.deadline = facts.deadline ?? Infinity;
    this.streaming = facts.streaming ?? false;
    this.replaying = facts.replaying ?? false;
    this.target = facts.target;
    this.tool = facts.tool;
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
    return this.#guest.assignment.name;
  }

  get dir(): string {
    return this.#guest.assignment.dir;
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
      get: (key) => this.#ask("state.get", [key]),
      set: (key, value) => this.#ask("state.set", [key, this.#guest.copy(value)]),
      shared: () => this.#ask("state.shared", []),
    };
  }

  inspect(): ReturnType<Context["inspect"]> {
    return this.#ask("inspect", []);
  }

  async decide<T = Json>(name: string, choose: () => T | Promise<T>): Promise<T> {
    const earlier = await this.#ask<T | undefined>("decided", [name]);
    return earlier === undefined ? this.#ask("noteDecision", [name, await choose()]) : earlier;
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
    this.#listeners ??= [];
    if (this.#reason) listener(this.#reason);
    else this.#listeners.push(listener);
  }

  request<T = Json>(to: string, payload?: unknown, options: RequestOptions = {}): Promise<T> {
    return this.#ask("request", [to, payload], options);
  }

  ask<T = Json>(to: string, payload?: unknown, options: RequestOptions = {}): Promise<Reply<T>> {
    return this.#ask<Reply<T>>("ask", [to, payload], options).catch((error) => ({
      ok: false,
      error: ConclaveError.from(error).toJSON(),
      details: {},
      usage: { inputTokens: 0, outputTokens: 0 },
    }));
  }

  next<T = Json>(input: unknown, options: NextOptions = {}): Promise<T> {
    return this.#ask("next", [input], options);
  }

  notify(to: string, payload?: unknown): void {
    try {
      this.#tell("notify", to, payload);
    } catch (error) {
      this.log.warn(`could not notify "${to}": ${(error as Error).message}`);
    }
  }

  describe(name: string): Promise<Description> {
    return this.#ask("describe", [name]);
  }

  write(chunk: string | Chunk): Promise<void> {
    return this.streaming ? this.#ask("write", [chunk]) : Promise.resolve();
  }

  setDetails(details: object): void {
    this.#tell("setDetails", this.#guest.copy(details, "INVALID_OUTPUT"));
  }

  addUsage(spend: Spend): void {
    this.#tell("addUsage", spend);
  }

  emit(event: string, payload?: unknown): void {
    this.#tell("emit", event, payload);
  }

  emitAndWait(event: string, payload?: unknown): Promise<void> {
    return this.#ask("emitAndWait", [event, payload]);
  }

  on(event: string, handler: EventHandler, options?: { priority?: number }): Dispose {
    return this.#guest.hold(this.#id, { kind: "on", name: event, amount: options?.priority }, async (payload, ctx) => {
      await handler(payload, ctx);
    });
  }

  provide(name: string, service: Service): Dispose {
    return this.#guest.hold(this.#id, { kind: "provide", name }, (payload, ctx) => {
      const [method, args] = payload as [string, Json[]];
      return invokeService(name, service, method, args, ctx);
    });
  }

  service<T>(name: string): ServiceClient<T> {
    return serviceClient((method, args) => this.#ask("service", [name, method, args]));
  }

  every(ms: number, task: () => unknown): Dispose {
    return this.#guest.hold(this.#id, { kind: "every", name: "", amount: ms }, async () => {
      await task();
    });
  }

  defer(cleanup: () => unknown): void {
    this.#guest.cleanups.push(cleanup);
  }

  #tell(name: string, ...args: unknown[]): void {
    this.#guest.tell(this.#id, name, args);
  }

  #ask<T>(name: string, args: unknown[], options?: RequestOptions | NextOptions): Promise<T> {
    return forgettable(this.#guest.ask(this.#id, name, args, options) as Promise<T>);
  }
}

bindOnRead(GuestContext);
