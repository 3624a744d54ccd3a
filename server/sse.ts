import type { OutgoingHttpHeaders } from "node:http";
import type { FastifyReply } from "fastify";

/** Proxies close a connection that has been silent for long. */
const HEARTBEAT = 15_000;

/** Server-sent events. Nothing is sent before the first, so until then the request can still get an error status. */
export class EventStream {
  private readonly heartbeat: NodeJS.Timeout;
  private room: Promise<void> | undefined;

  constructor(private readonly reply: FastifyReply) {
    this.heartbeat = setInterval(() => this.write(":\n\n"), HEARTBEAT);
  }

  get isOpen(): boolean {
    return this.reply.raw.headersSent;
  }

  /** Sends the headers at once, for a stream that may be silent at first. */
  open(): void {
    void this.write(":\n\n");
  }

  /** Returns a promise when the client is behind, which applies backpressure to the writing agent. */
  send(data: unknown, event?: string, id?: string): Promise<void> | undefined {
    return this.write(`${id ? `id: ${id}\n` : ""}${event ? `event: ${event}\n` : ""}data: ${JSON.stringify(data)}\n\n`);
  }

  /** Must be called, whether or not anything was sent. */
  end(last?: string): void {
    clearInterval(this.heartbeat);
    if (this.isOpen && !this.reply.raw.writableEnded) this.reply.raw.end(last);
  }

  private write(text: string): Promise<void> | undefined {
    const { raw } = this.reply;
    // The run goes on without a client that has left.
    if (raw.destroyed) return undefined;
    if (!this.isOpen) {
      const headers = this.reply.hijack().getHeaders() as OutgoingHttpHeaders;
      raw.writeHead(200, { ...headers, "content-type": "text/event-stream; charset=utf-8", "x-accel-buffering": "no" });
    }
    if (raw.write(text)) return undefined;
    this.room ??= new Promise((resolve) => {
      const wake = () => {
        raw.off("drain", wake).off("close", wake);
        this.room = undefined;
        resolve();
      };
      raw.on("drain", wake).on("close", wake);
    });
    return this.room;
  }
}
