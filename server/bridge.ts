import { request as httpRequest, type IncomingMessage, type Server } from "node:http";
import { type Duplex, duplexPair, Readable } from "node:stream";
import type { ReadableStream } from "node:stream/web";
import { ConclaveError } from "../protocol/errors.js";
import { whenAborted } from "../protocol/util/signals.js";

/** These describe one connection, so they are passed on in neither direction. */
const HOP_BY_HOP = new Set(["connection", "keep-alive", "transfer-encoding", "upgrade", "expect"]);

/**
 * Answers a web `Request` from a Node server, over a connection in memory. The server then sees backpressure and
 * disconnects as it does on a socket, so its routes need no second code path. `onConnect` gets the server's end.
 */
export async function fetchFrom(
  server: Server,
  request: Request,
  path: string,
  onConnect: (socket: Duplex) => void,
): Promise<Response> {
  const [near, far] = duplexPair();
  const disconnect = () => {
    near.destroy();
    far.destroy();
  };
  near.once("close", disconnect);
  far.once("close", disconnect);
  onConnect(far);
  server.emit("connection", far);

  const { method, body, signal } = request;
  const passed = Object.fromEntries([...request.headers].filter(([name]) => !HOP_BY_HOP.has(name)));
  // Without keep-alive, this end would close as the answer ends, which the server could take for a client that left.
  const headers = { host: new URL(request.url).host, ...passed, connection: "keep-alive" };
  const outgoing = httpRequest({ method, path, headers, createConnection: () => near });
  const answered = new Promise<IncomingMessage>((resolve, reject) =>
    outgoing.on("response", resolve).on("error", reject),
  );
  if (body && !passed["content-length"]) outgoing.setHeader("transfer-encoding", "chunked");
  // A body that fails to arrive destroys the request, and `answered` reports that.
  Readable.from(bodyOf(request))
    .on("error", (error) => outgoing.destroy(error))
    .pipe(outgoing);
  const unwatch = whenAborted(signal, disconnect);
  near.once("close", unwatch);

  const incoming = await answered.catch((error) => {
    if (!signal.aborted) throw error;
  });
  // Nobody reads this answer, and a host would log a rejection as a fault.
  if (!incoming) return new Response(null, { status: 499 });
  incoming.once("close", () => setImmediate(disconnect));
  const init = {
    status: incoming.statusCode,
    headers: Object.entries(incoming.headers).filter(([name]) => !HOP_BY_HOP.has(name)) as [string, string][],
  };
  if (method !== "HEAD" && init.status !== 204)
    return new Response(Readable.toWeb(incoming) as ReadableStream<Uint8Array>, init);
  incoming.resume();
  return new Response(null, init);
}

/** A body that the host has read already would leave the server waiting for bytes that never come. */
async function* bodyOf({ body, bodyUsed, headers }: Request): AsyncGenerator<Uint8Array> {
  const declared = Number(headers.get("content-length") ?? Number.NaN);
  let length = 0;
  for await (const chunk of body && !bodyUsed ? (body as ReadableStream<Uint8Array>) : []) {
    length += chunk.length;
    if (length > declared) break;
    yield chunk;
  }
  if (!bodyUsed && (Number.isNaN(declared) || length === declared)) return;
  throw new ConclaveError(
    "INVALID_CONFIG",
    "the body was read already; mount the handler before any body parser, such as express.json()",
  );
}
