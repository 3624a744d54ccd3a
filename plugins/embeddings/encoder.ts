import { Piscina } from "piscina";
import { ConclaveError } from "../../protocol/errors.js";
import type { Outcome, Task } from "../../protocol/pool/thread.js";
import { closeGate, type Gate, makeGate } from "./gate.js";
import type { ModelSettings } from "./session.js";

/** The most that the thread is given at once, which bounds how long another caller or a shutdown waits for it. */
const BATCH_TEXTS = 64;
const BATCH_CHARACTERS = 8_000;

type Job = { texts: string[]; resolve(vectors: Float32Array[]): void; reject(error: unknown): void };

const gates = new Set<Gate>();
process.on("exit", () => {
  for (const gate of gates) closeGate(gate);
});

const fileUrl = (path: string): string => new URL(path, import.meta.url).href;

/** Splits a list into runs that each fit one batch. */
function* batches<T>(items: T[], textsOf: (item: T) => string[]): Generator<T[]> {
  let [start, count, characters] = [0, 0, 0];
  for (const [index, item] of items.entries()) {
    const texts = textsOf(item);
    const length = texts.reduce((sum, text) => sum + text.length, 0);
    if (index > start && (count + texts.length > BATCH_TEXTS || characters + length > BATCH_CHARACTERS)) {
      yield items.slice(start, index);
      [start, count, characters] = [index, 0, 0];
    }
    count += texts.length;
    characters += length;
  }
  if (start < items.length) yield items.slice(start);
}

/**
 * The host's side of a model. ONNX Runtime computes on the thread that calls it, so the model has a thread of its own.
 * Calls that arrive while it is busy share its next batch, and a large call takes turns with the others.
 */
export class Encoder {
  readonly #thread = new Piscina({
    filename: fileUrl("../../protocol/pool/entry.cjs"),
    execArgv: [],
    minThreads: 1,
    maxThreads: 1,
  }).on("error", () => {});
  readonly #gate = makeGate();
  readonly #waiting: Job[] = [];
  #draining: Promise<void> | undefined;
  #running: Promise<unknown> | undefined;

  async load(settings: Omit<ModelSettings, "gate">): Promise<void> {
    gates.add(this.#gate);
    await this.#run("load", { ...settings, gate: this.#gate });
  }

  async embed(texts: string[], signal: AbortSignal): Promise<number[][]> {
    // Texts of like length go together, since a batch is padded to its longest.
    const unique = [...new Set(texts)].sort((a, b) => a.length - b.length);
    const vectors = new Map<string, number[]>();
    for (const batch of batches(unique, (text) => [text])) {
      signal.throwIfAborted();
      const found = await new Promise<Float32Array[]>((resolve, reject) => {
        this.#waiting.push({ texts: batch, resolve, reject });
        this.#draining ??= this.#drain();
      });
      for (const [index, vector] of found.entries()) vectors.set(batch[index] as string, Array.from(vector));
    }
    return texts.map((text) => vectors.get(text) as number[]);
  }

  async close(): Promise<void> {
    // Ending a thread in the middle of a native call can abort the process.
    await Promise.allSettled([this.#draining, this.#running]);
    await this.#thread.destroy();
    gates.delete(this.#gate);
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      for (const jobs of batches(this.#waiting.splice(0), (job) => job.texts)) {
        try {
          const vectors = await this.#run<Float32Array[]>(
            "encode",
            jobs.flatMap((job) => job.texts),
          );
          for (const job of jobs) job.resolve(vectors.splice(0, job.texts.length));
        } catch (error) {
          for (const job of jobs) job.reject(error);
        }
      }
    }
    this.#draining = undefined;
  }

  async #run<T>(name: "load" | "encode", input: unknown): Promise<T> {
    const task: Task = { url: fileUrl("./session.js"), name, input };
    const running: Promise<Outcome> = this.#thread.run([fileUrl("../../protocol/pool/thread.js"), "perform", task]);
    this.#running = running;
    const outcome = await running;
    if ("error" in outcome) throw ConclaveError.from(outcome.error);
    return outcome.output as T;
  }
}
