import type { Endpoint, expose } from "comlink";
import { ConclaveError, type ErrorCode } from "../../protocol/errors.js";
import { copyJson, type Json } from "../../protocol/json.js";
import type { Chunk, Context, Dispose, NextOptions, RequestOptions } from "../../protocol/plugin/context.js";
import { LocalInstance } from "../../protocol/plugin/instance.js";
import type { Assignment, Facts, GuestFrame, Hold, HostFrame, Lifecycle, Outcome, Probe } from "../frames.js";
import { GuestContext } from "./context.js";
import { toFailure } from "./failure.js";
import { type Loader, runProgram } from "./linker.js";

export interface Platform {
  loader: Loader;
  expose: typeof expose;
  /** Sends a line at once. Nothing is held back, as the code that runs next may block for long. */
  send(line: string): void;
  /** Hears which granted paths its sandbox no longer shows as they are. */
  outdate?(paths: string[]): void;
}

type Handler = (payload: Json, ctx: Context) => unknown;
type Pending = { resolve(value: unknown): void; reject(error: unknown): void } & Pick<
  NextOptions,
  "stream" | "details"
>;

/** Runs one plugin inside a worker. It is the same in a thread, a process and QuickJS, so it uses no Node API. */
export class Guest {
  assignment!: Assignment;
  instance!: LocalInstance;
  readonly cleanups: (() => unknown)[] = [];
  private readonly root = new GuestContext(this, 0, {});
  private readonly calls = new Map<number, GuestContext>([[0, this.root]]);
  private readonly handlers = new Map<number, Handler>([[0, (input, ctx) => this.instance.execute(input, ctx)]]);
  private readonly pending = new Map<number, Pending>();
  private lastId = 0;
  private lastCall = 0;
  private toComlink?: (event: { data: unknown }) => void;

  constructor(private readonly platform: Platform) {
    const lifecycle: Lifecycle = {
      load: (assignment) => outcome(this.load(assignment)),
      setup: () => outcome(this.instance.setup(this.root)),
      dispose: () => outcome(this.dispose()),
    };
    platform.expose(lifecycle, {
      postMessage: (message) => this.send(["comlink", message]),
      addEventListener: (_type, listener) => {
        this.toComlink = listener as typeof this.toComlink;
      },
    } as Endpoint);
  }

  receive(line: string): void {
    if (line) this.obey(JSON.parse(line));
    else this.platform.send("");
  }

  /** Tells the host that this worker is about to end, so that the calls it has not begun go to another. */
  leave(): void {
    this.send(["leaving", this.lastCall]);
  }

  crash(thrown: unknown): void {
    this.leave();
    this.send(["fatal", toFailure(thrown)]);
  }

  copy(value: unknown, code: ErrorCode = "INVALID_INPUT"): Json {
    return copyJson(value, code, this.assignment.maxPayload);
  }

  tell(call: number, name: string, args: unknown[]): void {
    this.send(["operate", call, 0, name, args.map((arg) => this.copy(arg))]);
  }

  async ask(call: number, name: string, args: unknown[], options?: RequestOptions & NextOptions): Promise<unknown> {
    const id = ++this.lastId;
    const { signal, stream, details, timeout, ...rest } = options ?? {};
    const settings = options && {
      ...rest,
      timeout: timeout === Infinity ? undefined : timeout,
      stream: typeof stream === "function" ? "receive" : stream,
      details: details && "receive",
      signal: signal && (signal.aborted ? "aborted" : "live"),
    };
    this.send(["operate", call, id, name, (settings ? [...args, settings] : args).map((arg) => this.copy(arg))]);
    const cancel = () => this.send(["cancel", id]);
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => this.pending.set(id, { resolve, reject, stream, details }));
    } finally {
      this.pending.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  hold(call: number, hold: Hold, handler: Handler): Dispose {
    const id = ++this.lastId;
    this.handlers.set(id, handler);
    this.send(["hold", call, id, hold]);
    return () => {
      if (this.handlers.delete(id)) this.send(["release", id]);
    };
  }

  private send(frame: GuestFrame): void {
    this.platform.send(JSON.stringify(frame));
  }

  private obey(frame: HostFrame): unknown {
    switch (frame[0]) {
      case "call":
        return this.call(frame[1], frame[2], frame[3], frame[4]);
      case "abort": {
        const ctx = this.calls.get(frame[1]);
        return ctx && GuestContext.abort(ctx, ConclaveError.from(frame[2]));
      }
      case "answer":
        return this.pending.get(frame[1])?.resolve(frame[2]);
      case "refuse":
        return this.pending.get(frame[1])?.reject(ConclaveError.from(frame[2]));
      case "chunk":
        return this.deliver(this.pending.get(frame[1])?.stream, frame[2], frame[3]);
      case "details":
        return this.guard("a details callback", () => this.pending.get(frame[1])?.details?.(frame[2]));
      case "outdated":
        return this.platform.outdate?.(frame[1]);
      case "comlink":
        return this.toComlink?.({ data: frame[1] });
    }
  }

  private async call(id: number, handler: number, payload: Json, facts: Facts): Promise<void> {
    const ctx = new GuestContext(this, id, facts);
    this.calls.set(id, ctx);
    this.lastCall = id;
    try {
      const output = await this.handlers.get(handler)?.(payload, ctx);
      this.send(["done", id, this.copy(output, "INVALID_OUTPUT")]);
    } catch (error) {
      this.send(["fail", id, toFailure(error)]);
    }
    this.calls.delete(id);
  }

  private async guard(what: string, task: () => unknown): Promise<void> {
    try {
      await task();
    } catch (err) {
      this.root.log.error({ err }, `${what} failed`);
    }
  }

  private async deliver(stream: RequestOptions["stream"], receipt: number, chunk: Chunk): Promise<void> {
    const { failure } = await outcome((async () => typeof stream === "function" && stream(chunk))());
    this.send(["received", receipt, failure ?? null]);
  }

  private async load(assignment: Assignment): Promise<Probe> {
    this.assignment = assignment;
    const noted = {
      references: [] as string[],
      mentions: [] as string[],
      dataFiles: [] as string[],
      needsRecording: false,
    };
    const exported = await runProgram(assignment.program, this.platform.loader);
    // The schema cannot wait for the host, which checks the names afterwards.
    const scope = {
      dir: assignment.dir,
      reference: (name: string) => void noted.references.push(name),
      mention: (name: string) => void noted.mentions.push(name),
      dependOn: (file: string) => void noted.dataFiles.push(file),
      requireRecording() {
        noted.needsRecording = true;
      },
    };
    this.instance = new LocalInstance(exported, assignment.config, scope);
    const { traits, problems } = this.instance;
    return { traits: traits as Probe["traits"], problems, description: this.instance.describe(), ...noted };
  }

  private async dispose(): Promise<void> {
    try {
      await this.instance?.dispose(this.root);
    } finally {
      GuestContext.abort(this.root, new ConclaveError("CANCELLED", `"${this.assignment.name}" was disposed`));
      for (const cleanup of this.cleanups.splice(0).reverse()) await this.guard("a cleanup", cleanup);
    }
  }
}

function outcome(work: Promise<unknown>): Promise<Outcome> {
  return work.then(
    (value) => ({ value }),
    (error) => ({ failure: toFailure(error) }),
  );
}
