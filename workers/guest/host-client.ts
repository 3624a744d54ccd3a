import { ConclaveError, causesOf, dataWithCause, type ErrorCode, type ErrorData } from "../../protocol/errors.js";
import { copyJson, DEFAULT_MAX_PAYLOAD, type Json } from "../../protocol/json.js";
import type { CallOptions } from "../../protocol/plugin/arguments.js";
import type { Context, Dispose, Reply } from "../../protocol/plugin/context.js";
import type { GuestFrame, Registration } from "../frames.js";

type Handler = (payload: Json, ctx: Context) => unknown;
type Pending = {
  call: number;
  name: string;
  options?: CallOptions;
  resolve(value: unknown): void;
  reject(error: unknown): void;
};

/** Sends a guest's operations and registrations to the host, and matches the host's answers to them. */
export class HostClient {
  maxPayload = DEFAULT_MAX_PAYLOAD;
  /** The functions that the host can call, by number. */
  readonly handlers = new Map<number, Handler>();
  private readonly pending = new Map<number, Pending>();
  /** The operation that each error from the host belongs to. */
  private readonly origins = new WeakMap<object, number>();
  private lastId = 0;

  constructor(private readonly sendLine: (line: string) => void) {}

  send(frame: GuestFrame): void {
    this.sendLine(JSON.stringify(frame));
  }

  copy(value: unknown, code: ErrorCode = "INVALID_INPUT"): Json {
    return copyJson(value, code, this.maxPayload);
  }

  /** Sends an operation that gets no answer. */
  tell(call: number, name: string, args: unknown[]): void {
    this.send(["operate", call, 0, name, args.map((arg) => this.copy(arg))]);
  }

  async ask(call: number, name: string, args: unknown[], options?: CallOptions): Promise<unknown> {
    const id = ++this.lastId;
    this.send(["operate", call, id, name, (options ? [...args, encode(options)] : args).map((arg) => this.copy(arg))]);
    const cancel = () => this.send(["cancel", id]);
    options?.signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => this.pending.set(id, { call, name, options, resolve, reject }));
    } finally {
      this.pending.delete(id);
      options?.signal?.removeEventListener("abort", cancel);
    }
  }

  register(call: number, registration: Registration, handler: Handler): Dispose {
    const id = ++this.lastId;
    this.handlers.set(id, handler);
    this.send(["register", call, id, registration]);
    return () => {
      if (this.handlers.delete(id)) this.send(["unregister", id]);
    };
  }

  optionsOf(id: number): CallOptions | undefined {
    return this.pending.get(id)?.options;
  }

  answer(id: number, value: unknown): void {
    const pending = this.pending.get(id);
    const reply = pending?.name === "ask" ? (value as Reply) : undefined;
    if (reply?.ok === false) reply.error = dataWithCause(this.errorOf(id, reply.error));
    pending?.resolve(value);
  }

  refuse(id: number, error: ErrorData): void {
    this.pending.get(id)?.reject(this.errorOf(id, error));
  }

  /** The operations whose errors are `thrown` or among its causes. The host still has the original errors. */
  operationsBehind(thrown: unknown): number[] {
    return [...causesOf(ConclaveError.from(thrown))].flatMap((cause) => this.origins.get(cause as object) ?? []);
  }

  private errorOf(id: number, data: ErrorData): ConclaveError {
    const error = ConclaveError.from(data);
    this.origins.set(error, id);
    const pending = this.pending.get(id);
    if (pending && error.code === "PAUSED") this.send(["paused", pending.call]);
    return error;
  }
}

/** Functions and signals cannot be sent, so a word stands for each, and the host makes its own. */
function encode(options: CallOptions): object {
  const { signal, stream, details } = options;
  return {
    ...options,
    stream: typeof stream === "function" ? "receive" : stream,
    details: details && "receive",
    signal: signal && (signal.aborted ? "aborted" : "live"),
  };
}
