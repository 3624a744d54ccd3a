import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import type { NatsConnection } from "@nats-io/transport-node";
import { type ConnectionOptions, connect, credsAuthenticator, errors } from "@nats-io/transport-node";
import { ConclaveError } from "../errors.js";

/** The `nats` key of the config. Times are in milliseconds. */
export interface ConnectionSettings {
  url?: string;
  namespace: string;
  token?: string;
  user?: string;
  password?: string;
  credentials?: string;
  tls?: boolean | { ca?: string; cert?: string; key?: string };
  maxOutage: number;
  replicas?: number;
  maxBytes?: number;
}

/** The client's own defaults give up after ten tries, and take minutes to notice a server that has vanished. */
const PERSISTENT: ConnectionOptions = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: 200,
  reconnectJitterTLS: 200,
  ignoreAuthErrorAbort: true,
  pingInterval: 2000,
  maxPingOut: 3,
  timeout: 5000,
  noAsyncTraces: true,
};

/** Opens a connection that reconnects for ever, so only the first attempt can fail. Files are relative to `dir`. */
export async function openConnection(settings: ConnectionSettings, dir: string, name: string): Promise<NatsConnection> {
  const urls = (settings.url ?? "").split(",").map((text) => parseUrl(text.trim()));
  const servers = urls.map(({ host }) => host);
  const read = (path: string) => readSetting(resolve(dir, path));
  const options: ConnectionOptions = {
    ...PERSISTENT,
    ...login(settings, urls),
    name,
    servers,
    tls: tlsOptions(settings, urls, read),
    authenticator: settings.credentials ? credsAuthenticator(Buffer.from(read(settings.credentials))) : undefined,
  };
  try {
    return await connect(options);
  } catch (cause) {
    const isRefused = cause instanceof errors.AuthorizationError;
    const hint = isRefused ? "; check nats.token, nats.user and nats.password, or nats.credentials" : "";
    const message = `cannot connect to NATS at ${servers.join(", ")}: ${(cause as Error).message}${hint}`;
    throw new ConclaveError(isRefused ? "PERMISSION_DENIED" : "UNAVAILABLE", message, { cause });
  }
}

export function isNoResponders(error: unknown): boolean {
  return error instanceof errors.RequestError && error.isNoResponders();
}

function parseUrl(text: string): URL {
  const url = URL.parse(text.includes("://") ? text : `nats://${text}`);
  // A # ? or / in a password ends the address early, and what stands before it would be dialled and shown.
  const hasTail = url && (url.hash || url.search || url.pathname.length > 1);
  if (url?.host && !hasTail && (url.protocol === "nats:" || url.protocol === "tls:")) return url;
  const form = "nats://host:port or tls://host:port; percent-encode any # ? / or comma in a token or password";
  throw new ConclaveError("INVALID_CONFIG", `nats: the URL must be ${form}`);
}

function readSetting(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw new ConclaveError("INVALID_CONFIG", `nats: ${(error as Error).message}`);
  }
}

/** The client ignores what a URL has before its @: a user and password, or a token alone. */
function login({ token, user, password }: ConnectionSettings, urls: URL[]): ConnectionOptions {
  const url = urls.find(({ username }) => username);
  if (token || user || !url) return { token, user, pass: password };
  const [first, second] = [url.username, url.password].map((part) => percentDecode(part));
  return second ? { user: first, pass: second } : { token: first };
}

function tlsOptions({ tls }: ConnectionSettings, urls: URL[], read: (path: string) => string): object | undefined {
  // The client ignores the scheme too, and would send the password in the clear.
  if (!tls && !urls.some(({ protocol }) => protocol === "tls:")) return undefined;
  const files = Object.entries(typeof tls === "object" ? tls : {}).filter(([, path]) => path);
  const hosts = urls.map(({ hostname }) => hostname.replace(/[[\]]/g, ""));
  return {
    ...Object.fromEntries(files.map(([key, path]) => [key, read(path)])),
    // For a server given by its address the client names none, and Node then expects a certificate for localhost.
    checkServerIdentity(name: string, certificate: PeerCertificate) {
      const faults = (name === "localhost" ? hosts : [name]).map((host) => checkServerIdentity(host, certificate));
      return faults.every(Boolean) ? faults[0] : undefined;
    },
  };
}
