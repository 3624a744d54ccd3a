import { A2A_PROTOCOL_VERSION, AGENT_CARD_PATH, AgentCard } from "@a2a-js/sdk";
import { type Client, ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { Agent, errors, type RequestInit, fetch as undiciFetch } from "undici";
import { ConclaveError, causesOf } from "../../protocol/errors.js";
import { isJsonObject } from "../../protocol/json.js";
import type { Context } from "../../protocol/plugin/context.js";
import { proxies } from "../models/proxy.js";

export type Settings = {
  url: string;
  headers: Record<string, string>;
  origins: string[];
  maxSize: number;
  proxy?: string;
};

/** After these, no byte of the request has been sent. */
const UNREACHED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const REFUSALS = {
  401: "PERMISSION_DENIED",
  403: "PERMISSION_DENIED",
  429: "RATE_LIMITED",
  503: "OVERLOADED",
} as const;

/** The way to one remote agent. Its card is read by the first call, so the app starts while the agent is down. */
export class Connection {
  /** Whether the card offers streaming. */
  streams = false;
  private readonly direct: Agent;
  private readonly proxyFor: ReturnType<typeof proxies>;
  private readonly origins: string[];
  private known: Client | undefined;

  constructor(private readonly ctx: Context<Settings>) {
    const { url, origins, maxSize } = ctx.config;
    // The call's timeout is the one limit on time.
    const limits = { maxResponseSize: maxSize, headersTimeout: 0, bodyTimeout: 0 };
    this.direct = new Agent(limits);
    this.proxyFor = proxies(ctx, limits);
    this.origins = [url, ...origins].map((each) => new URL(each).origin);
    ctx.defer(() => this.direct.destroy());
  }

  async client(signal: AbortSignal): Promise<Client> {
    try {
      this.known ??= await this.discover(signal);
      return this.known;
    } catch (error) {
      throw this.explain(error, true);
    }
  }

  /** Gives a failure its code. A request that may have arrived is not retryable, unless it `isRead`. */
  explain(cause: unknown, isRead = false): ConclaveError {
    if (cause instanceof ConclaveError) return cause;
    const causes = [...causesOf(cause)] as NodeJS.ErrnoException[];
    if (causes.some((each) => each instanceof errors.ResponseExceededMaxSizeError)) {
      return new ConclaveError("TOO_LARGE", `the response is larger than ${this.ctx.config.maxSize} bytes (maxSize)`);
    }
    const network = causes.find(({ code }) => typeof code === "string");
    const message = `${this.origins[0]} failed: ${(network?.message || network?.code) ?? causes[0]?.message.slice(0, 500)}`;
    if (!network) return new ConclaveError("PLUGIN_FAILED", message, { cause });
    return new ConclaveError("UNAVAILABLE", message, {
      cause,
      retryable: isRead || UNREACHED.includes(network.code ?? ""),
    });
  }

  private async discover(signal: AbortSignal): Promise<Client> {
    const url = new URL(this.ctx.config.url);
    if (!url.pathname.endsWith(".json")) url.pathname = url.pathname.replace(/\/?$/, `/${AGENT_CARD_PATH}`);
    const response = await this.fetch(url, { signal, headers: { "a2a-version": A2A_PROTOCOL_VERSION } });
    const json = await response.json().catch(() => undefined);
    const where = url.origin + url.pathname;
    if (!response.ok || !isJsonObject(json)) {
      throw new ConclaveError("UNAVAILABLE", `there is no agent card at ${where} (HTTP ${response.status})`, {
        retryable: response.status >= 500,
      });
    }
    const card = AgentCard.fromJSON(json);
    card.supportedInterfaces = card.supportedInterfaces.filter(
      ({ protocolBinding, protocolVersion }) =>
        /^(?:JSONRPC|HTTP\+JSON)$/i.test(protocolBinding) && /^1\b/.test(protocolVersion),
    );
    if (card.supportedInterfaces.length === 0) {
      throw new ConclaveError("INVALID_CONFIG", `the card at ${where} offers no A2A 1.0 over JSON-RPC or HTTP+JSON`);
    }
    this.streams = card.capabilities?.streaming === true;
    const options = { fetchImpl: this.fetch };
    const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
    return new ClientFactory({ transports }).createFromAgentCard(card);
  }

  /** Neither a card nor a redirect can send the keys, or a user's message, to an origin that the config does not name. */
  private readonly fetch: typeof fetch = async (target, init) => {
    const url = new URL(String(target));
    const { name, config } = this.ctx;
    if (!this.origins.includes(url.origin)) {
      throw new ConclaveError(
        "PERMISSION_DENIED",
        `the card of "${name}" points to ${url.origin}; add that to its origins`,
      );
    }
    const headers = new Headers(init?.headers);
    for (const [header, value] of Object.entries(config.headers)) headers.set(header, value);
    const dispatcher = this.proxyFor(url) ?? this.direct;
    const response = await undiciFetch(url, {
      ...(init as RequestInit),
      headers: [...headers],
      dispatcher,
      redirect: "manual",
    });
    const { status } = response;
    const location = status >= 300 && status < 400 ? response.headers.get("location") : null;
    const code = location ? "INVALID_CONFIG" : REFUSALS[status as keyof typeof REFUSALS];
    if (!code && status !== 502 && status !== 504) return response as unknown as Response;
    await response.body?.cancel();
    const message = `${url.origin} answered HTTP ${status}${location ? `; redirects, as to ${location}, are not followed` : ""}`;
    // A gateway in between may have passed the request on.
    if (!code) throw new ConclaveError("UNAVAILABLE", message, { retryable: false });
    throw new ConclaveError(code, message, {
      retryAfter: Number(response.headers.get("retry-after") ?? Number.NaN) * 1000,
    });
  };
}
