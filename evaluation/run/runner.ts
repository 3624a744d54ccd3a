import type { Conclave } from "../../orchestrator/conclave.js";
import type { SeparateRuns } from "../../orchestrator/core.js";
import { forgetMemories } from "../../orchestrator/runs/memories.js";
import { openSqlite } from "../../plugins/stores/sqlite.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Result } from "../../protocol/plugin/context.js";
import type { Approval } from "../../protocol/plugin/waits.js";
import type { Attempt, EvaluateOptions } from "../types.js";
import { callCounter, RequestWatcher, requestsIn } from "./calls.js";
import type { Folder } from "./folder.js";
import { answerWaits, type Replies } from "./waits.js";

type Measured = { result: Result } & Pick<Attempt, "latency" | "calls" | "toolCalls" | "innerTurns">;

/** Makes an evaluation's runs. They are recorded in its own folder, where staff do not see them and nothing wakes them. */
export class Runner {
  /** Whether each call is recorded. A worker on NATS would record its part in the store that staff read. */
  readonly records: boolean;
  private readonly stopper = new AbortController();
  /** The conversations that have begun and not ended. */
  private readonly conversations = new Set<string>();
  private readonly stoodInFor = new Set<string>();
  private readonly signal: AbortSignal;
  private readonly watcher: RequestWatcher;
  private readonly countCalls: ReturnType<typeof callCounter>;

  private constructor(
    readonly app: Conclave,
    private readonly separate: SeparateRuns,
    private readonly closeStore: () => Promise<void>,
    private readonly options: EvaluateOptions,
  ) {
    this.records = options.record !== false && !app.plugins().some(({ state }) => state === "remote");
    this.signal = AbortSignal.any([this.stopper.signal, ...(options.signal ? [options.signal] : [])]);
    this.watcher = new RequestWatcher(app);
    this.countCalls = callCounter(app);
  }

  static async open(app: Conclave, folder: Folder, options: EvaluateOptions): Promise<Runner> {
    const store = await openSqlite(folder.journal);
    return new Runner(app, app.recordIn(store), () => store.close(), options);
  }

  /** Refuses if another process has this evaluation, or if the agent is not what it was when the evaluation began. */
  async claim(stage: string, agent: string): Promise<void> {
    const batch = { id: `${stage}.${agent}`, agent, file: "", hash: "", concurrency: 1 };
    await this.separate.runs.batches.claim(batch).catch((error: ConclaveError) => {
      if (error.code !== "CONFLICT") throw error;
      const [cause] = error.message.replace(`batch ${batch.id}`, "it").replace(batch.id, "it").split(";");
      throw new ConclaveError("CONFLICT", `cannot resume the evaluation: ${cause}`, { cause: error });
    });
  }

  /** A run that has finished under this id is not made again. */
  async run(agent: string, input: Json, runId: string, conversation?: string): Promise<Result> {
    const { records: record, signal } = this;
    this.throwIfStopped();
    if (conversation !== undefined) this.conversations.add(conversation);
    const result = await this.separate.run(input, { agent, runId, conversation, record, signal });
    this.throwIfStopped();
    return result;
  }

  /** Runs an agent to its end, with its waits decided from the row. */
  async measure(
    agent: string,
    input: Json,
    runId: string,
    conversation?: string,
    replies?: Replies,
  ): Promise<Measured> {
    const { runs } = this.separate;
    const earlier = this.options.resume && this.records && (await runs.get(runId).catch(() => undefined));
    const startedAt = performance.now();
    const [first, seen] = await this.watcher.during(runId, () => this.run(agent, input, runId, conversation));
    const standIn = (approval: Approval) => this.standIn(approval);
    const isPaused = this.records && !first.ok && first.error.code === "PAUSED";
    const result = isPaused ? await answerWaits(runs, first, { ...replies, standIn }, this.signal) : first;
    const hadEnded = earlier && earlier.status !== "cancelled" && earlier.endedAt;
    const latency = hadEnded ? hadEnded - earlier.startedAt : performance.now() - startedAt;
    this.throwIfStopped();
    // A run of several attempts has sent some requests twice, and others not in this process.
    const isTraced = (earlier || isPaused) && !("answers" in result.details);
    const requests = isTraced ? requestsIn(await runs.trace(runId)) : seen;
    return { result, latency: Math.round(latency * 1000) / 1000, ...this.countCalls(agent, requests) };
  }

  /** Agents keep their memories in the app's own store. `app.forget` would also search its runs. */
  async forget(conversation: string): Promise<void> {
    await forgetMemories(await this.app.store(), { conversation });
    this.conversations.delete(conversation);
  }

  /** A row's yes is not a person's, so by default it pays nothing. */
  private standIn({ plugin }: Approval): Json | undefined {
    if (this.options.makeApprovedCalls) return undefined;
    if (!this.stoodInFor.has(plugin)) {
      const ways = 'give its answer in the row as {"output": ...}, or pass --make-approved-calls';
      this.app.log.warn(`approved calls to "${plugin}" are not made, and answer {"approved":true}; ${ways}`);
    }
    this.stoodInFor.add(plugin);
    return { approved: true };
  }

  throwIfStopped(): void {
    if (this.signal.aborted) throw new ConclaveError("CANCELLED", "the evaluation was stopped, so there is no score");
  }

  stop(): void {
    this.stopper.abort();
  }

  async close(): Promise<void> {
    this.stop();
    this.watcher.dispose();
    await this.separate.close().finally(this.closeStore);
    // Only a resume has any use for the memories of a conversation that was cut off.
    if (this.records && this.options.dir !== undefined) return;
    for (const conversation of this.conversations) await this.forget(conversation);
  }
}
