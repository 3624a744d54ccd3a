import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { type Finished, toJson, toProtobuf } from "./otlp.js";
import type { Settings } from "./settings.js";
import type { Host } from "./tracer.js";

/** The statuses that OTLP says to try again, and the waits between tries. */
const RETRYABLE = [429, 502, 503, 504];
const BACKOFF = [250, 1000, 4000];

/** Sends spans in batches, one request at a time. A slow or absent collector costs spans, and never holds up a run. */
export class Exporter {
  private queue: Finished[] = [];
  private timer: NodeJS.Timeout | undefined;
  private sending: Promise<void> | undefined;
  private dropped = 0;
  private isFailing = false;
  private closeBy = Number.POSITIVE_INFINITY;

  constructor(
    private readonly settings: Settings,
    private readonly log: Host["log"],
  ) {}

  add(span: Finished): void {
    const { queue, settings } = this;
    if (queue.length >= settings.queueSize) this.dropped++;
    else if (queue.push(span) >= settings.batchSize) void this.flush();
    else this.timer ??= setTimeout(() => this.flush(), settings.delay).unref();
  }

  /** Sends what is left, within the timeout. */
  close(): Promise<void> {
    this.closeBy = Date.now() + this.settings.timeout;
    return this.flush();
  }

  private flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.sending ??= this.sendAll();
    return this.sending;
  }

  private async sendAll(): Promise<void> {
    // Encoding is kept out of the call that filled the batch.
    await sleep(0);
    while (this.queue.length > 0) {
      try {
        await this.send(this.queue.splice(0, this.settings.batchSize));
        this.isFailing = false;
      } catch (error) {
        const { message, cause } = error as Error;
        const reason = (cause as Error | undefined)?.message || message;
        if (!this.isFailing) this.log.warn(`could not send spans to ${new URL(this.settings.url).host}: ${reason}`);
        this.isFailing = true;
        if (this.isClosing) this.queue = [];
      }
    }
    if (this.dropped) this.log.warn(`${this.dropped} spans were dropped (OTEL_BSP_MAX_QUEUE_SIZE)`);
    this.dropped = 0;
    this.sending = undefined;
  }

  private get isClosing(): boolean {
    return Number.isFinite(this.closeBy);
  }

  private async send(spans: Finished[]): Promise<void> {
    const { url, resource, isJson, isGzipped, timeout } = this.settings;
    const encoded = (isJson ? toJson : toProtobuf)(resource, spans);
    const body = isGzipped ? await promisify(gzip)(encoded) : encoded;
    const headers = new Headers(this.settings.headers);
    headers.set("content-type", isJson ? "application/json" : "application/x-protobuf");
    if (isGzipped) headers.set("content-encoding", "gzip");
    const deadline = Math.min(Date.now() + timeout, this.closeBy);
    const signal = AbortSignal.timeout(Math.max(0, Math.ceil(deadline - Date.now())));

    for (let tries = 0; ; tries++) {
      const outcome = await fetch(url, { method: "POST", headers, body, signal }).catch((error: Error) => error);
      let wait = BACKOFF[tries] ?? Number.POSITIVE_INFINITY;
      if (outcome instanceof Response) {
        await outcome.arrayBuffer();
        if (outcome.ok) return;
        if (!RETRYABLE.includes(outcome.status)) wait = Number.POSITIVE_INFINITY;
        wait = Math.max(wait, Number(outcome.headers.get("retry-after")) * 1000 || 0);
      }
      // A command that has finished does not wait for a collector that is not there.
      const isHopeless = Date.now() + wait >= deadline || (this.isClosing && outcome instanceof Error);
      if (isHopeless) throw outcome instanceof Response ? new Error(`it answered ${outcome.status}`) : outcome;
      await sleep(wait);
    }
  }
}
