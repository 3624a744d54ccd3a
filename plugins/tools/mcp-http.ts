import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { ConclaveError, causesOf } from "../../protocol/errors.js";
import { Lines } from "../../protocol/util/lines.js";
import { readRetryAfter } from "../../protocol/util/retry-after.js";
import { keepLongIds } from "./mcp-result.js";
import { standInFor } from "./mcp-unreadable.js";

export type HttpServer = { url: string; headers: Record<string, string> };

/** The server turned a request away, and so did not run it. */
class Refusal extends ConclaveError {}

const MAX_QUOTE = 300;

/** The refusal behind an error, however the SDK has wrapped it. */
export function refusalIn(error: unknown): ConclaveError | undefined {
  return [...causesOf(error)].find((cause) => cause instanceof Refusal);
}

/** Streamable HTTP. Refusals are read here, since the SDK's errors leave out `Retry-After`. */
export function httpTransport(plugin: string, { url, headers }: HttpServer): StreamableHTTPClientTransport {
  return new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers },
    async fetch(target, init) {
      const response = await fetch(target, init);
      const { status } = response;
      if (status === 200) return prepared(response);
      if (init?.method !== "POST" || ![401, 403, 429].includes(status)) return response;
      const quote = `HTTP ${status} ${(await response.text()).slice(0, MAX_QUOTE)}`.trim();
      const server = `the MCP server of "${plugin}"`;
      if (status !== 429) throw new Refusal("PERMISSION_DENIED", `${server} refused access (${quote}); check headers`);
      const retryAfter = readRetryAfter(Object.fromEntries(response.headers));
      throw new Refusal("RATE_LIMITED", `${server} is rate limited (${quote})`, { retryAfter });
    },
  });
}

/** A message as the SDK should see it. */
function prepare(message: string, mayContinue = false): string {
  const standIn = standInFor(message, mayContinue);
  return standIn ? JSON.stringify(standIn) : keepLongIds(message);
}

async function prepared(response: Response): Promise<Response> {
  if (!response.headers.get("content-type")?.includes("text/event-stream")) {
    return new Response(prepare(await response.text()), response);
  }
  const lines = new Lines();
  const byLine = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      for (const line of lines.take(Buffer.from(chunk))?.split("\n") ?? [])
        output.enqueue(Buffer.from(`${line.startsWith("data:") ? `data:${prepare(line.slice(5), true)}` : line}\n`));
    },
  });
  return new Response(response.body?.pipeThrough(byLine), response);
}
