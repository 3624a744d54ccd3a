import { setTimeout as sleep } from "node:timers/promises";
import {
  deserializeMessage,
  type JSONRPCMessage,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { DEFAULT_MAX_PAYLOAD } from "../../protocol/json.js";
import type { Context, Program, SpawnOptions } from "../../protocol/plugin/context.js";
import { Lines } from "../../protocol/util/lines.js";
import { keepLongIds } from "./mcp-result.js";
import { standInFor } from "./mcp-unreadable.js";
import { describeExit, ErrorOutput, finished } from "./program.js";

/** How long a server may take to leave by itself once its input has closed. */
const EXIT_LIMIT = 2000;

/** MCP over the stdio of a sandboxed program. The SDK's own transport can only start one in full trust. */
export class ProgramTransport implements Transport {
  onclose?: Transport["onclose"];
  onerror?: Transport["onerror"];
  onmessage?: Transport["onmessage"];
  private readonly lines = new Lines();
  private starting?: Promise<Program>;
  private errors?: ErrorOutput;
  private ending = "";
  private hasAnswered = false;

  constructor(
    private readonly ctx: Pick<Context, "log" | "spawn">,
    private readonly options: SpawnOptions,
  ) {}

  async start(): Promise<void> {
    this.starting = this.ctx.spawn(this.options);
    const program = await this.starting;
    this.errors = new ErrorOutput(program, this.ctx.log, "debug");
    program.stdout.on("data", (chunk: Buffer) => this.receive(chunk, program));
    finished(program).then((exit) => {
      this.ending ||= `; it ${describeExit(exit)}`;
      this.onclose?.();
    });
  }

  /** A write to a server that has died is lost, and `onclose` then fails its request. */
  async send(message: JSONRPCMessage): Promise<void> {
    (await this.starting)?.stdin.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    const program = await this.starting?.catch(() => undefined);
    if (!program) return;
    program.stdin.end();
    if (this.hasAnswered) await Promise.race([program.exited, sleep(EXIT_LIMIT, null, { ref: false })]);
    await program.kill();
  }

  /** How the server ended, and what it last wrote to stderr. */
  explain(): string {
    return this.ending + (this.errors?.explain() ?? "");
  }

  private receive(chunk: Buffer, program: Program): void {
    if (this.lines.held + chunk.length > DEFAULT_MAX_PAYLOAD) {
      this.ending ||= `; it sent a message of more than ${DEFAULT_MAX_PAYLOAD} bytes`;
      return void program.kill();
    }
    for (const line of this.lines.take(chunk)?.split("\n") ?? []) {
      try {
        const message = deserializeMessage(keepLongIds(line));
        this.hasAnswered = true;
        this.onmessage?.(message);
      } catch (error) {
        const standIn = standInFor(line);
        if (standIn) this.onmessage?.(standIn);
        else this.onerror?.(error as Error);
      }
    }
  }
}
