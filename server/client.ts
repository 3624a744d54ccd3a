import type { FastifyReply } from "fastify";
import { holdBody } from "./bodies.js";
import type { Client } from "./repeats.js";
import { header } from "./route.js";

/** The sender of an HTTP request. `ignored` is any part of the request that the run will not see. */
export function httpClient({ raw, request }: FastifyReply, ignored?: unknown): Client {
  const { ip, headers } = request;
  // OpenAI's SDKs number their tries.
  const tries = header(request, "x-stainless-retry-count");
  return {
    ignored,
    origin: [ip, headers["x-forwarded-for"], headers["user-agent"], headers.authorization, headers.cookie],
    isRetry: tries === undefined ? undefined : tries !== "0",
    isAnswered: request.raw.socket.destroyed
      ? Promise.resolve(false)
      : new Promise((resolve) => raw.once("close", () => resolve(raw.writableEnded))),
    hold: (until) => holdBody(request, until),
  };
}
