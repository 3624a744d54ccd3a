import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Consumer, ConsumerMessages, JsMsg } from "@nats-io/jetstream";
import type { NatsSettings } from "../../config/nats.js";
import { failure } from "../../protocol/call/replies.js";
import { ConclaveError, type ErrorCode, isRetryable } from "../../protocol/errors.js";
import { tryParse } from "../../protocol/nats/decode.js";
import type { Result } from "../../protocol/plugin/context.js";
import { backoff } from "../../protocol/util/backoff.js";
import type { Supervision } from "../runs/options.js";
import type { RunRecord } from "../runs/records.js";
import { PAUSE } from "../runs/retries.js";
import type { ClusterParts } from "./parts.js";
import { ACK_WAIT, QueuedRun, type RunQueue } from "./run-queue.js";

const PULL_EXPIRES = 2000;
/** Failed tries after which a run has the worker to itself, so that it takes no other run down with it. */
const ISOLATE_AFTER = 2;
/** Runs that may wait here for an earlier one of their conversation, beside those that count towards `concurrency`. */
const MAX_AWAITING_TURN = 1000;

type Parts = Pick<
  ClusterParts,
  "config" | "registry" | "supervisor" | "recorder" | "owners" | "tasks" | "log" | "isClosed"
>;

/** Takes submitted runs from the queue. A message is acknowledged only once its run's record says that it has ended. */
export class RunWorker {
  private readonly settings: NatsSettings["runs"];
  private readonly unacked = new Set<JsMsg>();
  /** Emits `change` whenever there may be room for another run. */
  private readonly capacity = new EventEmitter().setMaxListeners(0);
  private running = 0;
  /** Runs that must be alone, waiting or running. */
  private isolated = 0;
  /** How many runs each conversation has here, and how many in all are not the first of theirs. */
  private readonly runsByConversation = new Map<string, number>();
  private awaitingTurn = 0;
  private pull: ConsumerMessages | undefined;
  private isStopped = false;

  constructor(
    private readonly parts: Parts,
    private readonly queue: RunQueue,
    consumer: Consumer,
  ) {
    this.settings = (parts.config.plan.config.nats as NatsSettings).runs;
    void this.pullFrom(consumer);
  }

  /** Stops taking runs. The runs that are under way go on. */
  stop(): void {
    this.isStopped = true;
    this.pull?.stop();
    this.capacity.emit("change");
  }

  private async pullFrom(first: Consumer): Promise<void> {
    let consumer: Consumer | undefined = first;
    const room = () =>
      this.isolated
        ? 0
        : this.settings.concurrency - this.unacked.size + Math.min(this.awaitingTurn, MAX_AWAITING_TURN);
    while (await this.until(() => room() > 0)) {
      try {
        consumer ??= await this.queue.consumer();
        this.pull = await consumer.fetch({ max_messages: room(), expires: PULL_EXPIRES });
        if (this.isStopped) this.pull.stop();
        for await (const message of this.pull) void this.parts.tasks.track(this.take(message));
      } catch (error) {
        this.parts.log.debug({ err: error }, "could not pull from the work queue");
        consumer = undefined;
        await sleep(PAUSE.first / 4, null, { ref: false });
      }
    }
  }

  /** Waits for a condition, and gives false if the worker stopped first. */
  private async until(condition: () => boolean): Promise<boolean> {
    while (!this.isStopped && !condition()) await once(this.capacity, "change");
    return !this.isStopped;
  }

  private async take(message: JsMsg): Promise<void> {
    const { parts, queue } = this;
    const { data: queued } = QueuedRun.safeParse(tryParse(message.string()));
    if (!queued) {
      queue.bus.reader.drop(message.subject);
      return message.ack();
    }
    const keepAlive = setInterval(() => message.working(), ACK_WAIT / 4);
    this.unacked.add(message);
    const delay = await this.advance(queued, message.info.deliveryCount).catch((error) => {
      if (error.code === "NOT_FOUND") return undefined;
      parts.log.warn({ run: queued.runId }, `a submitted run goes back on the queue: ${error.message}`);
      return PAUSE.first;
    });
    clearInterval(keepAlive);
    if (delay !== undefined) message.nak(delay);
    else {
      message.ack();
      queue.announceEnd(queued.runId);
    }
    this.unacked.delete(message);
    this.capacity.emit("change");
  }

  /** Takes a run as far as it will go. Gives the delay before it is offered again, unless it has ended. */
  private async advance({ runId, traceparent, timeout }: QueuedRun, deliveries: number): Promise<number | undefined> {
    const { recorder, supervisor, registry } = this.parts;
    const { record, revision } = await recorder.read(runId);
    if (record.status === "running") return PAUSE.first;
    if (record.status !== "queued" && record.status !== "interrupted") return undefined;
    const setAside = async (code: ErrorCode, reason: string) => {
      const error = new ConclaveError(code, `run ${runId} was set aside: ${reason}`);
      this.parts.log.error({ run: runId, code }, error.message);
      return (await recorder.conclude(record, revision, failure(runId, error))) ? undefined : PAUSE.first;
    };
    const tries = record.crashes + Number(record.status === "interrupted");
    if (record.status === "interrupted" && tries >= this.settings.attempts) {
      return setAside("PLUGIN_CRASHED", `it was tried ${tries} times (nats.runs.attempts), and its worker died`);
    }
    // During a rolling restart, another worker may have the config that this one lacks.
    const passOn = (code: ErrorCode, reason: string) => {
      if (deliveries > this.settings.attempts) return setAside(code, reason);
      this.parts.log.warn({ run: runId }, `a submitted run is left for another worker: ${reason}`);
      return backoff(deliveries - 1, PAUSE);
    };
    if (!registry.pluginOf(record.agent)) {
      return passOn("NOT_FOUND", `the worker's config has no "${record.agent}"`);
    }

    const resume = ({ signal }: Supervision) =>
      recorder.resume(runId, { signal, traceparent, timeout, requeue: (...end) => this.requeue(...end) });
    const leaveConversation = this.joinConversation(record);
    const result = await this.inTurn(tries >= ISOLATE_AFTER, () => supervisor.supervise(record, {}, resume)).finally(
      leaveConversation,
    );
    if (result?.ok) return undefined;
    const after = await recorder.read(runId);
    if (after.record.result) return undefined;
    if (!result || this.isStopped) return 0;
    const isDefinedOtherwise =
      result.error.code === "CONFLICT" && !result.error.retryable && after.revision === revision;
    return isDefinedOtherwise ? passOn("CONFLICT", result.error.message) : backoff(after.record.crashes - 1, PAUSE);
  }

  /** The record to keep in place of an end that is no fault of the run's. */
  private requeue(result: Result, record: RunRecord, error: ConclaveError | undefined): RunRecord | undefined {
    if (result.ok) return undefined;
    const queued: RunRecord = { ...record, status: "queued", owner: undefined };
    const cutOff = this.parts.recorder.ifCutOff(result, record);
    if (cutOff) return cutOff;
    const crashes = record.crashes + 1;
    return isRetryable(error ?? result.error) && crashes < this.settings.attempts ? { ...queued, crashes } : undefined;
  }

  /** A conversation takes one place however many of its runs are here, so that it cannot keep all others out. */
  private joinConversation({ user, conversation }: RunRecord): (() => void) | undefined {
    if (conversation === undefined) return undefined;
    const key = JSON.stringify([user, conversation]);
    const count = (change: number) => {
      const before = this.runsByConversation.get(key) ?? 0;
      if (before && before + change) this.awaitingTurn += change;
      if (before + change) this.runsByConversation.set(key, before + change);
      else this.runsByConversation.delete(key);
    };
    count(1);
    this.capacity.emit("change");
    return () => count(-1);
  }

  /** Does `work` once it may run beside the other runs here. Gives undefined if the worker stopped first. */
  private async inTurn(isAlone: boolean, work: () => Promise<Result>): Promise<Result | undefined> {
    const isFree = () => (isAlone ? this.running : this.isolated) === 0;
    this.isolated += Number(isAlone);
    try {
      // The condition is checked again, as several runs may have been woken at once.
      do if (!(await this.until(isFree))) return undefined;
      while (!isFree());
      this.running++;
      return await work().finally(() => this.running--);
    } finally {
      this.isolated -= Number(isAlone);
      this.capacity.emit("change");
    }
  }
}
