import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { FastifyReply } from "fastify";
import { holdBody } from "./bodies.js";
import { header } from "./endpoint.js";
import type { Client } from "./repeats.js";

/** The sender of an HTTP request. `ignored` is any part of the request that the run will not see. */
export function httpClient({ raw, request }: FastifyReply, ignored?: unknown): Client {
  const { ip, headers, caller } = request;
  // OpenAI's SDKs number their tries.
  const tries = header(request, "x-stainless-retry-count");
  return {
    caller,
    ignored,
    origin: [ip, headers["x-forwarded-for"], headers["user-agent"], headers.authorization, headers.cookie],
    isRetry: tries === undefined ? undefined : tries !== "0",
    isAnswered: isAnswered(raw, request.raw.socket),
    hold: (until) => holdBody(request, until),
  };
}

/** A client counts as gone once it half-closes the socket, since a write could still appear to succeed after that. */
function isAnswered(response: ServerResponse, socket: Socket): Promise<boolean> {
  if (socket.destroyed || socket.readableEnded) return Promise.resolve(false);
  return new Promise((resolve) => {
    const leave = () => resolve(false);
    socket.once("end", leave);
    response.once("close", () => {
      socket.off("end", leave);
      resolve(response.writableEnded);
    });
  });
}
