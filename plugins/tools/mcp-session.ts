import { accessSync, constants, statSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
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
import { DEFAULT_INHERITED_ENV_VARS, StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ConclaveError } from "../../protocol/errors.js";
import { DEFAULT_MAX_PAYLOAD, type JsonObject } from "../../protocol/json.js";
import type { Log } from "../../protocol/plugin/context.js";

type Program = { command: string; args: string[]; env: Record<string, string>; cwd: string };
export type Server = Program | { url: string; headers: Record<string, string> };

/** The server no longer knows the session, and so did not run the call. */
export class SessionExpired extends ConclaveError {}

const { version } = createRequire(import.meta.url)("conclave-agents/package.json") as { version: string };

/** The SDK would end a request after a minute; the call's own deadline does that here. */
const NO_TIMEOUT = 2 ** 31 - 1;
const GOODBYE_LIMIT = 1000;
const RETIRE_DELAY = 5000;

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Finds a bare command on this process's PATH, since the server may be given none. */
function locate({ command, env }: Program): string {
  if (command.includes("/") || env.PATH !== undefined) return command;
  const folders = process.env.PATH?.split(delimiter).filter(Boolean) ?? [];
  return folders.map((folder) => resolve(folder, command)).find(isExecutable) ?? command;
}

function terminate(pid: number): void {
  try {
    process.kill(pid);
  } catch {
    // It has just exited.
  }
}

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
  /** The end of what the server wrote to stderr, which usually says why it stopped. */
  private lastWords = "";
  private probing = false;

  constructor(
    private readonly name: string,
    private readonly server: Server,
    private readonly log: Log,
  ) {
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
        : this.spawn(server);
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
    // The SDK gives a server two seconds to leave by itself, which is wasted on one that never answered.
    if (transport instanceof StdioClientTransport && transport.pid && !this.client.getServerVersion()) {
      terminate(transport.pid);
    }
    await this.client.close();
  }

  private spawn(program: Program): Transport {
    // The SDK adds HOME, PATH, USER and others from this process. Node leaves out a variable that is undefined.
    const withheld = Object.fromEntries(DEFAULT_INHERITED_ENV_VARS.map((name) => [name, undefined]));
    const transport = new StdioClientTransport({
      ...program,
      command: locate(program),
      env: { ...withheld, ...program.env } as Program["env"],
      stderr: "pipe",
      maxBufferSize: DEFAULT_MAX_PAYLOAD,
    });
    createInterface(transport.stderr as Readable).on("line", (line) => {
      this.log.debug(line);
      this.lastWords = `${this.lastWords}\n${line}`.slice(-1000);
    });
    return transport;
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
      const lacksPath = "env" in this.server && this.server.env.PATH === undefined;
      const hint = lacksPath ? " (it gets only the variables under env, and PATH is not among them)" : "";
      const problem = `${describeError(cause)}${hint}${this.lastWords}`;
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
      return new ConclaveError("PLUGIN_CRASHED", message + this.lastWords, { cause });
    }
    // The tool may have run, so nothing here is safe to repeat.
    return new ConclaveError("url" in this.server ? "UNAVAILABLE" : "PLUGIN_FAILED", message, {
      cause,
      retryable: false,
    });
  }
}
