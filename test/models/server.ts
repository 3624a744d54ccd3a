import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export type Received = { url: string; headers: IncomingHttpHeaders; body: any; at: number };
export type Handler = (response: ServerResponse, request: Received) => unknown;

/** A real HTTP server on loopback that answers each request with the next handler; the last one repeats. */
export async function startProvider(...handlers: Handler[]) {
  const requests: Received[] = [];
  const server = createServer({ noDelay: true }, async (request, response) => {
    const received = { url: request.url!, headers: request.headers, body: await json(request), at: performance.now() };
    await handlers[Math.min(requests.push(received), handlers.length) - 1]!(response, received);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return { requests, server, baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1` };
}

export const SSE = { "content-type": "text/event-stream" };
export const event = (data: unknown) => `data: ${JSON.stringify(data)}\n\n`;
export const delta = (fields: object, finish: string | null = null) =>
  event({ choices: [{ delta: fields, finish_reason: finish }] });

export const sendJson =
  (status: number, body: unknown, headers = {}): Handler =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

export const refuse = (status: number, message: string, headers = {}) =>
  sendJson(status, { error: { message } }, headers);

/** One assistant message, whole or as a stream, whichever was asked for. */
export function say(said: string | Record<string, any>, finish = "stop", usage: object | null = USAGE): Handler {
  const message = typeof said === "string" ? { content: said } : said;
  return (response, request) => {
    if (!request.body.stream) {
      return sendJson(200, { choices: [{ message, finish_reason: finish }], usage })(response, request);
    }
    const events = [delta(message), delta({}, finish), event({ choices: [], usage }), "data: [DONE]\n\n"];
    return response.writeHead(200, SSE).end(events.join(""));
  };
}

const USAGE = { prompt_tokens: 10, completion_tokens: 5 };

export function toolCalls(...calls: [name: string, args: unknown][]) {
  return calls.map(([name, args], index) => ({
    index,
    id: `id${index}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
}

/** Sends the bytes in pieces of the given sizes, each in a packet and an HTTP chunk of its own. */
export function inPieces(text: string, type: string, nextSize: () => number, status = 200): Handler {
  return async (response) => {
    const bytes = Buffer.from(text);
    response.writeHead(status, { "content-type": type });
    for (let start = 0; start < bytes.length; ) {
      const piece = bytes.subarray(start, start + nextSize());
      start += piece.length;
      await new Promise((written) => response.write(piece, () => setImmediate(written)));
    }
    response.end();
  };
}
