import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolResult,
  Client,
  fromJsonSchema,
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
import { type HttpServer, httpTransport, refusalIn } from "./mcp-http.js";
import { tolerateFaultyTools } from "./mcp-listing.js";
import { toolError } from "./mcp-result.js";
import { ProgramTransport } from "./mcp-stdio.js";
import { UNREADABLE } from "./mcp-unreadable.js";

export type Server = SpawnOptions | HttpServer;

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
  ended = false;
  private readonly client: Client;
  private readonly transport: Transport;
  private readonly name: string;
  private readonly log: Log;
  private readonly connected: Promise<void>;
  private readonly outputSchemas = new WeakMap<Tool, ReturnType<typeof fromJsonSchema>>();
  private listed: Promise<Tool[]> | undefined;
  private probing = false;
  /** The calls in flight, oldest first. */
  private readonly calls = new Set<AbortSignal>();
  /** The ping that followed a timeout, until the server answers it. */
  private ping: Promise<unknown> | undefined;

  constructor(
    ctx: Pick<Context, "name" | "log" | "spawn">,
    private readonly server: Server,
    onToolsChanged: () => void,
  ) {
    const { name, log } = ctx;
    this.name = name;
    this.log = log;
    const onChanged = () => {
      this.listed = undefined;
      onToolsChanged();
    };
    this.client = new Client(
      { name: "conclave", version },
      {
        // Over stdio, "auto" would start the server twice.
        versionNegotiation: { mode: "url" in server ? "auto" : "legacy" },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
        logger: { warn: (...parts) => log.warn(parts.join(" ")) },
      },
    );
    tolerateFaultyTools(this.client, log);
    this.transport = "url" in server ? httpTransport(name, server) : new ProgramTransport(ctx, server);
    this.connected = this.connect();
  }

  /** The server's tools. They are read again when it has said that they changed. */
  tools(): Promise<Tool[]> {
    this.listed ??= this.connected.then(() =>
      this.client.listTools(undefined, { cacheMode: "bypass" }).then(
        ({ tools }) => tools,
        (cause) => {
          this.listed = undefined;
          throw this.isExpiry(cause) ? this.failure(cause) : this.unreachable(cause);
        },
      ),
    );
    return this.listed;
  }

  async call(tool: Tool, input: JsonObject, key: string, signal: AbortSignal): Promise<CallToolResult> {
    // Given the output schema, the SDK would throw away a result that misses it, though the tool has had its effect.
    const options = { signal, timeout: NO_TIMEOUT, toolDefinition: { ...tool, outputSchema: undefined } };
    const pingBefore = this.ping;
    this.calls.add(signal);
    const result = await this.client
      .callTool({ name: tool.name, arguments: input, _meta: { "conclave/idempotencyKey": key } }, options)
      .catch((cause) => {
        if (signal.reason?.code === "TIMEOUT") this.endIfHung(signal, pingBefore);
        signal.throwIfAborted();
        throw this.failure(cause);
      })
      .finally(() => this.calls.delete(signal));
    const problem = await this.outputProblem(tool, result).catch(describeError);
    if (problem) this.log.warn(`the result of "${tool.name}" does not fit its output schema: ${problem}`);
    return result;
  }

  async close(): Promise<void> {
    const { transport, ended } = this;
    this.ended = true;
    if (transport instanceof StreamableHTTPClientTransport && !ended) {
      await Promise.race([transport.terminateSession().catch(() => {}), sleep(GOODBYE_LIMIT, null, { ref: false })]);
    }
    await this.client.close();
  }

  /**
   * A program that is stuck in a tool would fail every later call. It is ended once it has left a ping unanswered for
   * the whole of a second call, unless it may be working on an earlier one.
   */
  private endIfHung(call: AbortSignal, pingBefore: Promise<unknown> | undefined): void {
    if ("url" in this.server) return;
    const [oldest] = this.calls;
    if (pingBefore && pingBefore === this.ping && oldest === call) {
      this.log.warn("the MCP server has stopped answering, and will be started again");
      return void this.close();
    }
    const forget = () => {
      this.ping = undefined;
    };
    this.ping ??= this.client.ping({ timeout: NO_TIMEOUT }).then(forget, forget);
  }

  private async outputProblem(tool: Tool, { isError, structuredContent }: CallToolResult): Promise<string | undefined> {
    if (isError || !tool.outputSchema) return undefined;
    const schema = this.outputSchemas.get(tool) ?? fromJsonSchema(tool.outputSchema as object);
    this.outputSchemas.set(tool, schema);
    return (await schema["~standard"].validate(structuredContent)).issues?.[0]?.message;
  }

  private async connect(): Promise<void> {
    try {
      await this.client.connect(this.transport);
      this.client.onclose = () => {
        this.ended = true;
      };
      this.client.onerror = (error) => {
        this.log.debug(describeError(error));
        if ("url" in this.server && !refusalIn(error)) void this.probe();
      };
    } catch (cause) {
      await this.close();
      throw this.unreachable(cause);
    }
  }

  private unreachable(cause: unknown): ConclaveError {
    const message = `cannot connect to the MCP server of "${this.name}": ${describeError(cause)}${this.lastWords()}`;
    return refusalIn(cause) ?? new ConclaveError("UNAVAILABLE", message, { cause });
  }

  /** The SDK leaves calls waiting when an HTTP server dies, so after an error, see whether it is still there. */
  private async probe(): Promise<void> {
    if (this.probing || this.ended) return;
    this.probing = true;
    await this.client.listTools(undefined, { cacheMode: "bypass" }).catch((error) => {
      if (this.isExpiry(error)) return this.retire();
      const hasAnswered = error instanceof ProtocolError || error instanceof SdkHttpError || refusalIn(error);
      if (!hasAnswered) return this.client.close();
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
    const refusal = refusalIn(cause);
    if (refusal) return refusal;
    const warning = `${message}; the tool may have run, so do not repeat the call`;
    if (cause instanceof ProtocolError) {
      if (cause.code === UNREADABLE) return new ConclaveError("INVALID_OUTPUT", warning, { cause, retryable: false });
      const isInput = cause.code === ProtocolErrorCode.InvalidParams;
      const data = cause.data == null ? "" : `\n${JSON.stringify(cause.data)}`;
      return toolError(isInput ? "INVALID_INPUT" : "PLUGIN_FAILED", cause.message + data, cause);
    }
    if (this.isExpiry(cause)) {
      this.retire();
      return new SessionExpired("UNAVAILABLE", message, { cause });
    }
    if (this.ended || (cause as { code?: string }).code === SdkErrorCode.ConnectionClosed) {
      return new ConclaveError("PLUGIN_CRASHED", message + this.lastWords(), { cause });
    }
    return new ConclaveError("url" in this.server ? "UNAVAILABLE" : "PLUGIN_FAILED", warning, {
      cause,
      retryable: false,
    });
  }
}
