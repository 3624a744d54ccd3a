import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { ConclaveError } from "../../protocol/errors.js";
import type { Gateway } from "../gateway.js";
import { publicCard, type Site } from "./card.js";

const CARD = "/.well-known/agent-card.json";

/** A2A 1.0 over JSON-RPC, with a card and an endpoint for each exposed agent. The first call loads the SDK. */
export function mountA2a(http: FastifyInstance, gateway: Gateway, site: Site): void {
  const agentOf = ({ params }: FastifyRequest): string => {
    const { id = gateway.agents()[0] ?? "" } = params as { id?: string };
    if (gateway.app.exposes(id)) return id;
    throw new ConclaveError("NOT_FOUND", `there is no exposed agent "${id}"`);
  };
  for (const url of [CARD, `/a2a/:id${CARD}`]) {
    http.get(url, { config: { role: "public" } }, (request) => publicCard(gateway, agentOf(request), request, site));
  }
  // Some clients add a slash to the card's URL.
  for (const url of ["/a2a/:id", "/a2a/:id/"]) {
    http.post(url, { config: { role: "customer" }, errorHandler: refuseBody }, async (request, reply) => {
      const agent = agentOf(request);
      return (await import("./rpc.js")).answer(gateway, agent, reply, site);
    });
  }
}

/** A body that cannot be read gets a JSON-RPC error. Other refusals, such as a 401, are the server's usual ones. */
async function refuseBody(error: FastifyError, _request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
  if (error.statusCode !== 415 && error.code !== "INVALID_INPUT") throw error;
  return reply.code(200).send((await import("./rpc.js")).unreadable(error));
}
