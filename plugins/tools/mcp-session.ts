import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolResult,
  Client,
  ProtocolError,
  ProtocolErrorCode,
  SdkErrorCode,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from "@modelcontextprotocol/client";
import { ConclaveError } from "../../protocol/errors.js";
import type { JsonObject } from "../../protocol/json.js";
import type { Context, Log, SpawnOptions } from "../../protocol/plugin/context.js";
import { ProgramTransport } from "./mcp-stdio.js";

export type Server = SpawnOptions | { url: string; headers: Record<string, string> };

/** The server no longer knows the session, and so did not run the call. */
export class SessionExpired extends ConclaveError {}

const { version } = createRequire(import.meta.url)("conclave-agents/package.json") as { version: string };

/** The SDK would end a request after a minute; the call's own deadline does that here. */
const NO_TIMEOUT = 2 ** 31 - 1;
const GOODBYE_LIMIT = 1000;
const RETIRE_DELAY = 5000;

function describeError(error: unknown): string {
  const { message, cause } = error as Error;
  return cause instanceof Error && cause.message ? `${message}: ${cause.message}` : message;
}

/** One connection to an MCP server, from its handshake until either side ends it. */
export class Session {
  /** Settles after the handshake, with the server's tools. */
  readonly ready: Promise<Tool[]>;
  ended = false;
  private readonly client: Client;
  private readonly transport: Transport;
  private readonly name: string;
  private readonly log: Log;
  private probing = false;

  constructor(
    ctx: Pick<Context, "name" | "log" | "spawn">,
    private readonly server: Server,
  ) {
    const { name, log } = ctx;
    this.name = name;
    this.log = log;
    this.client = new Client(
      { name: "conclave", version },
      {
        // Over stdio, "auto" would start the server twice.
        versionNegotiation: { mode: "url" in server ? "auto" : "legacy" },
        logger: { warn: (...parts) => log.warn(parts.join(" ")) },
      },
    );
    this.transport =
      "url" in server
        ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
        : new ProgramTransport(ctx, server);
    this.ready = this.connect();
  }

  async call(tool: string, input: JsonObject, signal: AbortSignal): Promise<CallToolResult> {
    try {
      return await this.client.callTool({ name: tool, arguments: input }, { signal, timeout: NO_TIMEOUT });
    } catch (cause) {
      signal.throwIfAborted();
      throw this.failure(cause);
    }
  }

  async close(): Promise<void> {
    const { transport, ended } = this;
    this.ended = true;
    if (transport instanceof StreamableHTTPClientTransport && !ended) {
      await Promise.race([transport.terminateSession().catch(() => {}), sleep(GOODBYE_LIMIT, null, { ref: false })]);
    }
    await this.client.close();
  }

  private async connect(): Promise<Tool[]> {
    try {
      await this.client.connect(this.transport);
      this.client.onclose = () => {
        this.ended = true;
      };
      this.client.onerror = (error) => {
        this.log.debug(describeError(error));
        if ("url" in this.server) void this.probe();
      };
      return (await this.client.listTools()).tools;
    } catch (cause) {
      await this.close();
      const problem = describeError(cause) + this.lastWords();
      throw new ConclaveError("UNAVAILABLE", `cannot connect to the MCP server of "${this.name}": ${problem}`, {
        cause,
      });
    }
  }

  /** The SDK leaves calls waiting when an HTTP server dies, so after an error, see whether it is still there. */
  private async probe(): Promise<void> {
    if (this.probing || this.ended) return;
    this.probing = true;
    await this.client.listTools(undefined, { cacheMode: "bypass" }).catch((error) => {
      if (this.isExpiry(error)) return this.retire();
      if (!(error instanceof ProtocolError || error instanceof SdkHttpError)) return this.client.close();
    });
    this.probing = false;
  }

  /** The specification says 404 for an unknown session; the reference server says 400. */
  private isExpiry(error: unknown): boolean {
    return error instanceof SdkHttpError && Boolean(this.transport.sessionId) && [400, 404].includes(error.status);
  }

  /** Takes no new calls, but lets those on their way get their own refusal, which makes them safe to send again. */
  private retire(): void {
    this.ended = true;
    setTimeout(() => void this.client.close(), RETIRE_DELAY).unref();
  }

  private lastWords(): string {
    return this.transport instanceof ProgramTransport ? this.transport.explain() : "";
  }

  private failure(cause: unknown): ConclaveError {
    const message = `the MCP server of "${this.name}" failed: ${describeError(cause)}`;
    if (cause instanceof ProtocolError) {
      const isInput = cause.code === ProtocolErrorCode.InvalidParams;
      return new ConclaveError(isInput ? "INVALID_INPUT" : "PLUGIN_FAILED", cause.message, { cause });
    }
    if (this.isExpiry(cause)) {
      this.retire();
      return new SessionExpired("UNAVAILABLE", message, { cause });
    }
    if (this.ended || (cause as { code?: string }).code === SdkErrorCode.ConnectionClosed) {
      return new ConclaveError("PLUGIN_CRASHED", message + this.lastWords(), { cause });
    }
    // The tool may have run, so nothing here is safe to repeat.
    return new ConclaveError("url" in this.server ? "UNAVAILABLE" : "PLUGIN_FAILED", message, {
      cause,
      retryable: false,
    });
  }
}
