import { batch, type Signal, signal } from "@preact/signals";
import type { ErrorData } from "#protocol/errors.js";
import type { ConversationId } from "./types.js";

/** Milliseconds after which a request that should be quick is given up. */
const PATIENCE = 30_000;

export const token = signal(sessionStorage.getItem("token"));
export const needsSignIn = signal(false);
export const isOffline = signal(false);
/** Grows when this page has changed something, so that every view reads again at once. */
export const revision = signal(0);

/** Half-written replies, by conversation. They outlast an expired token and a visit to another screen. */
export const drafts = new Map<string, Signal<string>>();

/** The server refused the request. */
export class Refusal extends Error {
  readonly code: string;

  constructor({ code, message }: Pick<ErrorData, "code" | "message">) {
    super(message);
    this.code = code;
  }
}

/** No answer came, so the request may or may not have had its effect. */
export class Unreachable extends Error {
  constructor() {
    super("The server could not be reached.");
  }
}

export function setToken(value: string | null): void {
  if (value === null) drafts.clear();
  if (value === null) sessionStorage.removeItem("token");
  else sessionStorage.setItem("token", value);
  batch(() => {
    token.value = value;
    needsSignIn.value = value === null;
  });
}

export function unreachable(): never {
  throw new Unreachable();
}

/** With `etag`, the answer is 304 if it would be the one that had this tag. */
type RequestOptions = { method?: string; body?: object; signal?: AbortSignal; etag?: string | null };

/** URLs are relative, so that the console also works under a proxy's prefix. */
export async function request(path: string, options: RequestOptions = {}): Promise<Response> {
  const { body, etag, method = body ? "POST" : "GET", signal = AbortSignal.timeout(PATIENCE) } = options;
  const sent = token.peek();
  const headers = {
    ...(body && { "content-type": "application/json" }),
    ...(etag && { "if-none-match": etag }),
    ...(sent && { authorization: `Bearer ${sent}` }),
  };
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(
    unreachable,
  );
  if (response.ok || response.status === 304) return response;
  if (response.status === 401 && sent === token.peek()) needsSignIn.value = true;
  // A proxy that has lost the server answers with a page of its own.
  const { error } = await response.json().catch(unreachable);
  throw error?.message ? new Refusal(error) : new Unreachable();
}

export async function call<T>(path: string, options?: RequestOptions): Promise<T> {
  return (await request(path, options)).json().catch(unreachable);
}

export const runPath = (id: string, action = ""): string => `runs/${encodeURIComponent(id)}${action && `/${action}`}`;

/** An empty `user` names a conversation that has none. Left out, it would mean the caller. */
export function conversationPath(base: string, { conversation, user = "" }: ConversationId, action = ""): string {
  return `${base}/${encodeURIComponent(conversation)}${action && `/${action}`}?${new URLSearchParams({ user })}`;
}

/** `crypto.randomUUID` would need https. */
export function randomId(): string {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
}
