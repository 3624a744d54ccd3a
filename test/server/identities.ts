import type { ServeOptions } from "conclave-agents/server";
import { type JWTPayload, SignJWT } from "jose";
import { client, served } from "./support.js";

export const SECRET = "a secret of thirty-two characters";
export const OPERATOR_TOKEN = "operator-token";
export const AUTH = { secret: SECRET, staff: { role: "support" } };

export function sign(claims: JWTPayload, secret = SECRET): Promise<string> {
  return new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));
}

/** A client that sends this bearer token with every request. */
export function bearer(url: string, token: string) {
  const authorization = `Bearer ${token}`;
  const { send, call } = client(url);
  return {
    url,
    token,
    send: (path: string, body?: unknown, headers = {}, signal?: AbortSignal) =>
      send(path, body, { authorization, ...headers }, signal),
    call: (path: string, body?: unknown, headers = {}) => call(path, body, { authorization, ...headers }),
    delete: (path: string) => fetch(url + path, { method: "DELETE", headers: { authorization } }),
  };
}
export type Bearer = ReturnType<typeof bearer>;

/** A server with `auth`, and clients for two customers, a member of staff and the operator. */
export async function servedWithAuth(config: object, auth: object = {}, options: ServeOptions = {}) {
  const server = await served({ ...config, auth: { ...AUTH, ...auth } }, { token: OPERATOR_TOKEN, ...options });
  const as = async (sub: string, claims = {}) => bearer(server.url, await sign({ sub, ...claims }));
  const [ada, bob, sam] = await Promise.all([as("ada"), as("bob"), as("sam", { role: ["dev", "support"] })]);
  return { ...server, as, ada, bob, sam, operator: bearer(server.url, OPERATOR_TOKEN) };
}
