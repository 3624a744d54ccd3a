import { AckPolicy, type Consumer, RetentionPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import { z } from "zod";
import { failure } from "../../protocol/call/replies.js";
import { newRunId } from "../../protocol/call/run-id.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Bus } from "../../protocol/nats/bus.js";
import { JetStream } from "../../protocol/nats/jetstream.js";
import { QUEUE_GROUP, token } from "../../protocol/nats/subjects.js";
import type { Result } from "../../protocol/plugin/context.js";
import { PROTOCOL_VERSION } from "../../protocol/wire/message.js";
import type { ClusterParts } from "./parts.js";
import { describePrivateStore, type StoreSharingParts } from "./store-sharing.js";
import type { SubmitOptions, Submitted } from "./submitted.js";

/** Silence after which the server offers a run to another worker. */
export const ACK_WAIT = 4000;
/** How often a waiter reads the run's record, in case the notice of its end was lost or never sent. */
const POLL = 2000;

/** What the queue holds. The request is in the run's record, which has the last word. */
export const QueuedRun = z.object({
  v: z.literal(PROTOCOL_VERSION),
  runId: z.string(),
  traceparent: z.string().optional(),
  timeout: z.number().optional().describe("Milliseconds for each attempt"),
});
export type QueuedRun = z.infer<typeof QueuedRun>;

type Parts = Pick<ClusterParts, "describer" | "runs" | "recorder" | "tasks" | "isClosed"> & StoreSharingParts;

/** The work queue of submitted runs. */
export class RunQueue {
  private constructor(
    private readonly parts: Parts,
    readonly bus: Bus,
    private readonly js: JetStream,
    private readonly stream: string,
  ) {}

  static async open(parts: Parts, bus: Bus): Promise<RunQueue> {
    await parts.store();
    const privacy = await describePrivateStore(parts);
    if (privacy) {
      throw new ConclaveError(
        "INVALID_CONFIG",
        `store: ${privacy}, and submitted runs need the nats or postgres store`,
      );
    }
    const js = await JetStream.on(bus.nc, bus.settings);
    const { name } = await js.stream("runs", { subjects: [bus.subjects.runs], retention: RetentionPolicy.Workqueue });
    return new RunQueue(parts, bus, js, name);
  }

  /** The one consumer that all workers pull from. */
  consumer(): Promise<Consumer> {
    const { js, stream } = this;
    const config = { ack_policy: AckPolicy.Explicit, ack_wait: nanos(ACK_WAIT), max_ack_pending: -1 };
    return js.retry(async () => {
      const known = await js.client.consumers.get(stream, QUEUE_GROUP).catch((error) => {
        if (error.name !== "ConsumerNotFoundError") throw error;
      });
      if (known) return known;
      await js.manager.consumers.add(stream, { ...config, durable_name: QUEUE_GROUP });
      return js.client.consumers.get(stream, QUEUE_GROUP);
    });
  }

  async submit(input: unknown, options: SubmitOptions): Promise<Submitted> {
    const { parts, js, bus } = this;
    const { runId = newRunId(), conversation, user, agent = parts.config.entry } = options;
    const run = { id: runId, conversation, user };
    const timeout = Number.isFinite(options.timeout) ? options.timeout : undefined;
    const refusal = parts.runs.refusal(run, options);
    if (refusal) throw refusal;
    if (!parts.registry.slots.has(agent)) await parts.describer.describe(agent);
    const enqueue = async () => {
      const { status, startedAt } = await parts.recorder.enqueue(run, input, options);
      if (status !== "queued" && status !== "interrupted") return;
      // A known id is queued again, as its first submitter may have died before it got this far.
      const queued: QueuedRun = { v: PROTOCOL_VERSION, runId, traceparent: options.traceparent ?? undefined, timeout };
      const msgID = `${token(runId)} ${startedAt} ${status}`;
      await js.retry(() => js.client.publish(bus.subjects.runs, JSON.stringify(queued), { msgID }));
    };
    await parts.tasks.track(enqueue());
    return { runId, result: ({ signal } = {}) => this.result(runId, signal) };
  }

  announceEnd(runId: string): void {
    this.bus.publish(this.bus.subjects.ended(runId), "");
  }

  private async result(runId: string, signal: AbortSignal | undefined): Promise<Result> {
    const { parts, bus } = this;
    let wake = () => {};
    const wakeUp = () => wake();
    const timer = setInterval(wakeUp, POLL);
    const ends = bus.nc.isClosed() ? undefined : bus.nc.subscribe(bus.subjects.ended(runId), { callback: wakeUp });
    signal?.addEventListener("abort", wakeUp);
    try {
      await bus.roundTrip();
      while (!signal?.aborted && !parts.isClosed()) {
        const news = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const { result } = (await parts.recorder.read(runId)).record;
        if (result) return result;
        await news;
      }
      return failure(runId, new ConclaveError("CANCELLED", `stopped waiting for run ${runId}, which goes on`));
    } catch (error) {
      const { code, message } = ConclaveError.from(error, "UNAVAILABLE");
      // It is the wait that has failed. Whoever took it for the run's end would submit the work again.
      const text = code === "NOT_FOUND" ? message : `stopped waiting for run ${runId}, which goes on: ${message}`;
      return failure(runId, new ConclaveError(code, text, { retryable: false }));
    } finally {
      clearInterval(timer);
      ends?.unsubscribe();
      signal?.removeEventListener("abort", wakeUp);
    }
  }
}
