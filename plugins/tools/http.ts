import { Agent, type Dispatcher, errors, request } from "undici";
import { z } from "zod";
import { ConclaveError } from "../../protocol/errors.js";
import type { Context } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import { size } from "../../protocol/settings/schemas.js";
import { readBody } from "./body.js";
import { sharedKeyOf } from "./call-key.js";
import { grant, grantFor, headers } from "./hosts.js";

const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];

const method = z.enum(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]);

const Config = z.strictObject({
  hosts: z.array(grant).min(1),
  methods: z.array(method).min(1).default(["GET", "HEAD"]),
  maxSize: size.default(2 ** 20),
});

const Input = z.object({
  url: z.url(),
  method: method.default("GET"),
  // A caller's own Host header could reach another site on the same server.
  headers: headers.refine((given) => !("host" in given), "cannot set Host").optional(),
  body: z.unknown().optional().describe("Text, or a value to send as JSON"),
});

type HttpContext = Context<z.output<typeof Config>, Agent>;
type Hop = { url: URL; method: z.output<typeof method>; headers: Record<string, string>; body?: string };

function firstHop({ url, method, headers: given, body }: z.output<typeof Input>, ctx: HttpContext): Hop {
  // HTTP makes the other methods safe to repeat.
  const needsKey = method === "POST" || method === "PATCH";
  const headers = { ...(needsKey && { "idempotency-key": sharedKeyOf(ctx) }), ...given };
  const hop = { url: new URL(url), method, headers };
  if (body === undefined || body === null) return hop;
  if (typeof body === "string") return { ...hop, body };
  return { ...hop, headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(body) };
}

/**
 * Builds the request that follows a redirect. The method changes as in a browser, and the caller's headers, which may
 * hold keys, are not sent to another origin.
 */
function redirected(hop: Hop, status: number, location: string): Hop {
  const url = new URL(location, hop.url);
  const { "content-type": type, "content-length": _, ...others } = hop.headers;
  const headers = url.origin === hop.url.origin ? others : {};
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST";
  if (becomesGet) return { url, method: "GET", headers };
  return { ...hop, url, headers: type ? { ...headers, "content-type": type } : headers };
}

function send({ url, method, headers, body }: Hop, ctx: HttpContext): Promise<Dispatcher.ResponseData> {
  const { hosts } = ctx.config;
  const granted = grantFor(hosts, url);
  if (!granted) {
    const allowed = hosts.flatMap(({ origins }) => origins).join(", ");
    throw new ConclaveError(
      "PERMISSION_DENIED",
      `"${ctx.name}" may not reach ${url.protocol}//${url.host}, only ${allowed}`,
    );
  }
  return request(url, {
    method,
    body,
    headers: { "user-agent": "conclave", ...headers, ...granted.headers },
    dispatcher: ctx.self,
    signal: ctx.signal,
  });
}

function failure(cause: unknown, { url, method }: z.output<typeof Input>, ctx: HttpContext): ConclaveError {
  if (cause instanceof ConclaveError) return cause;
  const { message, code } = cause as NodeJS.ErrnoException;
  if (cause instanceof errors.ResponseExceededMaxSizeError || code === "ERR_BUFFER_TOO_LARGE") {
    return new ConclaveError("TOO_LARGE", `the response is larger than ${ctx.config.maxSize} bytes (maxSize)`);
  }
  if (cause instanceof errors.InvalidArgumentError) return new ConclaveError("INVALID_INPUT", message, { cause });
  const retryable = method === "GET" || method === "HEAD";
  return new ConclaveError("UNAVAILABLE", `${method} ${new URL(url).origin} failed: ${message || code}`, {
    cause,
    retryable,
  });
}

export default definePlugin({
  description: "Makes an HTTP request to an allowed host, and gives the status, headers and body as text",
  config: Config,
  input: Input,
  defaults: { timeout: 30_000 },
  setup(ctx) {
    // The call's timeout is the one limit on time.
    const agent = new Agent({ maxResponseSize: ctx.config.maxSize, headersTimeout: 0, bodyTimeout: 0 });
    ctx.defer(() => agent.destroy());
    return agent;
  },
  async execute(input, ctx) {
    const { methods } = ctx.config;
    if (!methods.includes(input.method)) {
      throw new ConclaveError("PERMISSION_DENIED", `"${ctx.name}" may not ${input.method}, only ${methods.join(", ")}`);
    }
    try {
      for (let hop = firstHop(input, ctx), redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const response = await send(hop, ctx);
        const { statusCode: status, headers: received, body } = response;
        const { "set-cookie": _, ...headers } = received;
        if (!REDIRECTS.includes(status) || typeof headers.location !== "string") {
          return { status, url: hop.url.href, headers, body: await readBody(response, ctx.config.maxSize) };
        }
        await body.dump();
        hop = redirected(hop, status, headers.location);
      }
      throw new ConclaveError("PLUGIN_FAILED", `the request was redirected more than ${MAX_REDIRECTS} times`);
    } catch (error) {
      throw failure(error, input, ctx);
    }
  },
});
