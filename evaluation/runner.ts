import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Conclave } from "../orchestrator/conclave.js";
import { forgetMemories } from "../orchestrator/runs/memories.js";
import { failure } from "../protocol/call/replies.js";
import { ConclaveError } from "../protocol/errors.js";
import type { Json } from "../protocol/json.js";
import type { Result } from "../protocol/plugin/context.js";
import type { Case } from "./cases.js";
import { groupBy } from "./statistics.js";

/** A case that has been run. `elapsed` is in milliseconds. */
export type Trial = Case & { result: Result; elapsed: number };

/** Called now and then during an activity such as "Scoring", and with `undefined` when the activity ends. */
export type ProgressListener = (progress: { activity: string; done: number; total: number } | undefined) => void;

/** Milliseconds between yields to the event loop. Without them, agents that do no I/O would block Ctrl-C. */
const YIELD_INTERVAL = 100;

/** Runs rows through an app, and leaves no record or conversation behind. */
export class Runner {
  constructor(
    readonly app: Conclave,
    private readonly concurrency: number,
    private readonly stop: AbortSignal,
    private readonly onProgress?: ProgressListener,
  ) {}

  run(agent: string, input: Json, conversation?: string): Promise<Result> {
    return this.app.run(input, { agent, conversation, record: false, signal: this.stop });
  }

  /** Gives the trials in the order of the cases, and how many requests the agent made. */
  async runCases(activity: string, agent: string, cases: Case[]): Promise<{ trials: Trial[]; calls: number }> {
    let calls = 0;
    const unobserve = this.app.observe(({ from, request: { operation } }) => {
      if (from === agent && (operation?.kind ?? "tool") === "tool") calls++;
    });
    const threads = [...groupBy(cases, (each) => each.conversation ?? each).values()];
    const trials = await this.map(activity, threads, (thread) => this.runConversation(agent, thread)).finally(
      unobserve,
    );
    return { trials: trials.flat().sort((a, b) => a.line - b.line), calls };
  }

  /** Works on `concurrency` items at a time, and reports progress. Throws CANCELLED if it is stopped. */
  async map<T, R>(activity: string, items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
    const results: R[] = new Array(items.length);
    let [next, done, yieldedAt] = [0, 0, performance.now()];
    const worker = async () => {
      while (next < items.length && !this.stop.aborted) {
        const index = next++;
        results[index] = await work(items[index] as T);
        done++;
        if (performance.now() - yieldedAt < YIELD_INTERVAL) continue;
        await nextTurn();
        yieldedAt = performance.now();
        this.onProgress?.({ activity, done, total: items.length });
      }
    };
    const workers = Array.from({ length: Math.min(this.concurrency, items.length) }, worker);
    await Promise.all(workers).finally(() => this.onProgress?.(undefined));
    if (this.stop.aborted) throw new ConclaveError("CANCELLED", "the evaluation was stopped, so there is no score");
    return results;
  }

  private async runConversation(agent: string, thread: Case[]): Promise<Trial[]> {
    // The file's own value could be the id of a real conversation.
    const conversation = thread[0]?.conversation && `eval-${randomUUID()}`;
    const trials: Trial[] = [];
    for (const each of thread) {
      const startedAt = performance.now();
      const result = each.problem
        ? failure("", new ConclaveError("INVALID_INPUT", each.problem))
        : await this.run(agent, each.input, conversation);
      trials.push({ ...each, result, elapsed: performance.now() - startedAt });
    }
    // `app.forget` would also search every recorded run, once for each conversation.
    if (conversation) await forgetMemories(await this.app.store(), { conversation });
    return trials;
  }
}
