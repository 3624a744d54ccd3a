import type { Endpoint, expose } from "comlink";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Chunk, RequestOptions } from "../../protocol/plugin/context.js";
import { LocalInstance } from "../../protocol/plugin/instance.js";
import type { CallFields, HostFrame, Lifecycle, PluginSpec, Probe, StepResult } from "../frames.js";
import { GuestContext, type LoadedPlugin } from "./context.js";
import { toFailure } from "./failure.js";
import { HostClient } from "./host-client.js";
import { lastRefusal } from "./last-refusal.js";
import { type Loader, runProgram } from "./linker.js";

export interface Platform {
  loader: Loader;
  expose: typeof expose;
  /** Sends a line at once. Nothing is held back, as the code that runs next may block for long. */
  send(line: string): void;
  /** Receives the granted paths that the sandbox no longer shows as they are. */
  outdate?(paths: string[]): void;
}

/** Runs one plugin inside a worker. It is the same in a thread, a process and QuickJS, so it uses no Node API. */
export class Guest implements LoadedPlugin {
  readonly host: HostClient;
  spec!: PluginSpec;
  instance!: LocalInstance;
  readonly cleanups: (() => unknown)[] = [];
  private readonly root = new GuestContext(this, 0, {});
  private readonly calls = new Map<number, GuestContext>([[0, this.root]]);
  private lastCall = 0;
  private toComlink?: (event: { data: unknown }) => void;

  constructor(private readonly platform: Platform) {
    this.host = new HostClient((line) => platform.send(line));
    this.host.handlers.set(0, (input, ctx) => this.instance.execute(input, ctx));
    const lifecycle: Lifecycle = {
      load: (spec) => step(() => this.load(spec)),
      setup: () => step(() => this.instance.setup(this.root)),
      dispose: () => outcome(this.dispose()),
    };
    platform.expose(lifecycle, {
      postMessage: (message) => this.host.send(["comlink", message]),
      addEventListener: (_type, listener) => {
        this.toComlink = listener as typeof this.toComlink;
      },
    } as Endpoint);
  }

  receive(line: string): void {
    if (line) this.handle(JSON.parse(line));
    else this.platform.send("");
  }

  /** Tells the host that this worker is about to end, so that the calls it has not begun go to another. */
  leave(): void {
    this.host.send(["leaving", this.lastCall]);
  }

  crash(thrown: unknown): void {
    this.leave();
    this.host.send(["fatal", toFailure(thrown)]);
  }

  private handle(frame: HostFrame): unknown {
    switch (frame[0]) {
      case "call":
        return this.call(frame[1], frame[2], frame[3], frame[4]);
      case "abort": {
        const ctx = this.calls.get(frame[1]);
        return ctx && GuestContext.abort(ctx, ConclaveError.from(frame[2]));
      }
      case "answer":
        return this.host.answer(frame[1], frame[2]);
      case "refuse":
        return this.host.refuse(frame[1], frame[2]);
      case "chunk":
        return this.deliver(this.host.optionsOf(frame[1])?.stream, frame[2], frame[3]);
      case "details":
        return this.guard("a details callback", () => this.host.optionsOf(frame[1])?.details?.(frame[2]));
      case "outdated":
        return this.platform.outdate?.(frame[1]);
      case "comlink":
        return this.toComlink?.({ data: frame[1] });
    }
  }

  private async call(id: number, handler: number, payload: Json, fields: CallFields): Promise<void> {
    const ctx = new GuestContext(this, id, fields);
    this.calls.set(id, ctx);
    this.lastCall = id;
    const earlier = lastRefusal();
    // `calls` holds the root context too.
    const beganAlone = this.calls.size === 2;
    try {
      const output = await this.host.handlers.get(handler)?.(payload, ctx);
      this.host.send(["done", id, this.host.copy(output, "INVALID_OUTPUT")]);
    } catch (error) {
      // If calls overlapped, the refusal may be another user's.
      const caught = beganAlone && this.lastCall === id ? refusalSince(earlier) : undefined;
      this.host.send(["fail", id, { ...toFailure(error, caught), causes: this.host.operationsBehind(error) }]);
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
    this.host.send(["received", receipt, failure ?? null]);
  }

  private async load(spec: PluginSpec): Promise<Probe> {
    this.spec = spec;
    this.host.maxPayload = spec.maxPayload;
    const noted = {
      references: [] as string[],
      mentions: [] as string[],
      dataFiles: [] as string[],
      needsRecording: false,
    };
    const exported = await runProgram(spec.program, this.platform.loader);
    // The schema cannot wait for the host, which checks the names afterwards.
    const scope = {
      dir: spec.dir,
      reference: (name: string) => void noted.references.push(name),
      mention: (name: string) => void noted.mentions.push(name),
      dependOn: (file: string) => void noted.dataFiles.push(file),
      requireRecording() {
        noted.needsRecording = true;
      },
    };
    this.instance = new LocalInstance(exported, spec.config, scope);
    const { traits, problems } = this.instance;
    return { traits: traits as Probe["traits"], problems, description: this.instance.describe(), ...noted };
  }

  private async dispose(): Promise<void> {
    try {
      await this.instance?.dispose(this.root);
    } finally {
      GuestContext.abort(this.root, new ConclaveError("CANCELLED", `"${this.spec.name}" was disposed`));
      for (const cleanup of this.cleanups.splice(0).reverse()) await this.guard("a cleanup", cleanup);
    }
  }
}

function refusalSince(earlier: Error | undefined): Error | undefined {
  return lastRefusal() === earlier ? undefined : lastRefusal();
}

/** Loading or `setup`. No call runs meanwhile, so any refusal is this step's. */
function step(work: () => Promise<unknown>): Promise<StepResult> {
  const earlier = lastRefusal();
  return work().then(
    (value) => ({ value }),
    (error) => ({ failure: toFailure(error, refusalSince(earlier)) }),
  );
}

function outcome(work: Promise<unknown>): Promise<StepResult> {
  return work.then(
    (value) => ({ value }),
    (error) => ({ failure: toFailure(error) }),
  );
}
