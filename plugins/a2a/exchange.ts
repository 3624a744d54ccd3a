import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Message, SendMessageRequest, type StreamResponse, TaskState } from "@a2a-js/sdk";
import { type ConclaveError, causesOf, isRetryable } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import type { Connection } from "./connection.js";
import { toParts } from "./parts.js";
import { isWorking, Progress, type Standing } from "./progress.js";

const LONGEST_POLL = 5000;
const CANCEL_TIMEOUT = 5000;

export type Address = { taskId?: string; contextId?: string };

/** An id that is the same for the same values, and tells the other side none of them. */
export const idFrom = (...values: unknown[]): string => hash("sha256", JSON.stringify(values)).slice(0, 32);

/**
 * One call's dealings with the remote agent. The call runs again from its start after each pause, so all that it learns
 * goes through `ctx.decide`, and a message that has been accepted is not sent again.
 */
export class Exchange {
  private taskId = "";
  /** Settles when the latest message has had its first reply, which names the task. */
  private opening: Promise<unknown> | undefined;
  private readonly sending = new AbortController();

  constructor(private readonly ctx: Context<unknown, Connection>) {
    ctx.onAbort((reason) => void this.abandon(reason));
  }

  /** Sends the message of this turn, and waits until the task ends or pauses. */
  async send(turn: number, value: Json, to: Address): Promise<Standing> {
    const { ctx } = this;
    const progress = new Progress();
    let events: AsyncGenerator<StreamResponse> | undefined;
    const first = await this.decide(`sent ${turn}`, async () => {
      const message = { ...Message.fromJSON({ ...to, role: "ROLE_USER" }), parts: toParts(value) };
      events = this.open({ ...message, messageId: idFrom(ctx.idempotencyKey, turn) });
      this.opening = this.begin(events, progress);
      await this.opening;
      // The stream of an answer may open with the task as it was when it asked.
      const isStale = turn > 0 && progress.state === TaskState.TASK_STATE_INPUT_REQUIRED;
      return { ...progress.standing(), ...(isStale && { state: TaskState.TASK_STATE_WORKING }) };
    });
    this.taskId = first.taskId || this.taskId;
    try {
      if (!isWorking(first.state)) return first;
      return await this.decide(`stopped ${turn}`, async () => {
        if (events) await this.read(events, progress);
        return isWorking(progress.state) ? this.poll() : progress.standing();
      });
    } finally {
      await events?.return(undefined).catch(() => {});
    }
  }

  /** Looks again at a task that was held. */
  check(turn: number): Promise<Standing> {
    return this.decide(`stopped ${turn}`, () => this.poll());
  }

  /** The ids are noted as bytes, since middleware masks a decision's text, and an id may be any text, such as digits. */
  private async decide(name: string, learn: () => Promise<Standing>): Promise<Standing> {
    const noted = await this.ctx.decide(name, async () => {
      const { taskId, contextId, ...rest } = await learn();
      return { ...rest, taskId: [...Buffer.from(taskId)], contextId: [...Buffer.from(contextId)] };
    });
    return {
      ...noted,
      taskId: Buffer.from(noted.taskId).toString(),
      contextId: Buffer.from(noted.contextId).toString(),
    };
  }

  private async *open(message: Message): AsyncGenerator<StreamResponse> {
    const { signal, self } = this.ctx;
    const client = await self.client(signal);
    // Without a stream, only an early return tells us the task's id while it can still be cancelled.
    const isPolled = !self.streams && !message.taskId;
    const request = { ...SendMessageRequest.fromJSON({ configuration: { returnImmediately: isPolled } }), message };
    signal.throwIfAborted();
    yield* client.sendMessageStream(request, { signal: this.sending.signal });
  }

  private async begin(events: AsyncGenerator<StreamResponse>, progress: Progress): Promise<void> {
    const { done, value } = await events.next().catch((error) => Promise.reject(this.ctx.self.explain(error)));
    if (done) throw this.ctx.self.explain(new Error("its stream ended before the first event"));
    await this.take(value, progress);
    this.taskId ||= progress.taskId;
  }

  private async take(event: StreamResponse, progress: Progress): Promise<void> {
    const text = progress.add(event);
    if (text && this.ctx.streaming) await this.ctx.write(text);
  }

  /** A stream that breaks leaves the task working, so it is then polled. */
  private async read(events: AsyncGenerator<StreamResponse>, progress: Progress): Promise<void> {
    try {
      for await (const event of events) {
        await this.take(event, progress);
        if (event.payload?.$case !== "artifactUpdate" && !isWorking(progress.state)) return;
      }
    } catch (cause) {
      const error = this.ctx.self.explain(cause);
      if (error.code === "TOO_LARGE" || this.ctx.signal.aborted) throw error;
      this.ctx.log.debug(`the stream broke: ${error.message}`);
    }
  }

  /** Reads the task until it ends or pauses, and outlasts an outage. The call's timeout ends it. */
  private async poll(): Promise<Standing> {
    const { signal, self } = this.ctx;
    const progress = new Progress();
    for (let wait = 100; ; wait = Math.min(wait * 1.5, LONGEST_POLL)) {
      try {
        const client = await self.client(signal);
        progress.replace(await client.getTask({ tenant: "", id: this.taskId, historyLength: 0 }, { signal }));
        if (!isWorking(progress.state)) return progress.standing();
      } catch (cause) {
        const error = self.explain(cause, true);
        if (!isRetryable(error) && error.code !== "UNAVAILABLE") throw error;
      }
      await sleep(wait, undefined, { signal });
    }
  }

  /** After a timeout or a shutdown the task is left to work, since a retry or a resume goes on with it. */
  private async abandon(reason: ConclaveError): Promise<void> {
    const { self, log } = this.ctx;
    const isShutdown = [...causesOf(reason)].some((cause) => (cause as ConclaveError).code === "UNAVAILABLE");
    if (isShutdown || (reason.code !== "CANCELLED" && reason.code !== "BUDGET_EXCEEDED")) return this.sending.abort();
    // A message that is on its way starts a task too, so its reply is awaited for the task's id.
    const timer = setTimeout(() => this.sending.abort(), CANCEL_TIMEOUT).unref();
    await this.opening?.catch(() => {});
    clearTimeout(timer);
    this.sending.abort();
    if (!this.taskId) return;
    try {
      const signal = AbortSignal.timeout(CANCEL_TIMEOUT);
      await (await self.client(signal)).cancelTask({ tenant: "", id: this.taskId, metadata: undefined }, { signal });
    } catch (error) {
      log.warn(`could not cancel the remote task ${this.taskId}: ${self.explain(error).message}`);
    }
  }
}
