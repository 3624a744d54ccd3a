import type { FastifyRequest } from "fastify";
import type { Description } from "../../protocol/plugin/context.js";
import { header } from "../endpoint.js";
import { type Gateway, VERSION } from "../gateway.js";

export const PROTOCOL_VERSION = "1.0";

const MODES = ["text/plain", "application/json", "*/*"];
const BEARER = {
  securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
  securityRequirements: [{ schemes: { bearer: { list: [] } } }],
};

/** What comes before every path, and whether the server needs no credentials. */
export type Site = { basePath?: string; isOpen: boolean };

/** Anybody may read this card, so a server that needs credentials keeps the description for the extended one. */
export async function publicCard(gateway: Gateway, name: string, request: FastifyRequest, site: Site): Promise<object> {
  return cardOf(site.isOpen ? await gateway.describe(name) : { name }, request, site);
}

/** An agent's card, as JSON. */
export function cardOf(agent: Description, request: FastifyRequest, { basePath = "", isOpen }: Site): object {
  const { name, description = `The agent "${name}"`, version = VERSION } = agent;
  const url = `${originOf(request)}${basePath}/a2a/${encodeURIComponent(name)}`;
  return {
    ...{ name, description, version },
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: PROTOCOL_VERSION }],
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: !isOpen },
    ...(isOpen ? {} : BEARER),
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: [{ id: name, name, description, tags: [name] }],
  };
}

/** A proxy's headers need no trust here: the card is never cached, so a false one misleads only its sender. */
function originOf(request: FastifyRequest): string {
  const forwarded = (name: string) => header(request, `x-forwarded-${name}`)?.split(",")[0]?.trim();
  return `${forwarded("proto") === "https" ? "https" : "http"}://${forwarded("host") || request.host}`;
}
