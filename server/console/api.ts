import type { Chunk, Result } from "#protocol/plugin/context.js";
import { byId } from "./dom.js";

/** The text so far of each run that this page is streaming. */
export const streaming = new Map<string, string>();

/** Fires `change` when this page has done something that the views should show at once. */
export const activity = new EventTarget();
const changed = (): boolean => activity.dispatchEvent(new Event("change"));

let login: Promise<void> | undefined;

/** URLs are relative, so that the console also works under a proxy's prefix. */
async function call(path: string, body?: object): Promise<Response> {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: body && JSON.stringify(body),
    });
    if (response.ok) return response;
    if (response.status !== 401) throw new Error((await response.json()).error.message);
    if (token !== sessionStorage.getItem("token")) continue;
    login ??= askForToken(token !== null);
    await login;
  }
}

async function askForToken(wasWrong: boolean): Promise<void> {
  const dialog = byId<HTMLDialogElement>("login");
  const field = byId<HTMLInputElement>("token");
  byId("login-error").textContent = wasWrong ? "That is not the token." : "";
  field.value = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (field.validity.valid) sessionStorage.setItem("token", field.value);
  login = undefined;
}

export async function get<T>(path: string): Promise<T> {
  return (await call(path)).json();
}

export function runPath(id: string, action?: string): string {
  return `runs/${encodeURIComponent(id)}${action ? `/${action}` : ""}`;
}

export async function cancel(id: string): Promise<void> {
  await call(runPath(id, "cancel"), {});
  changed();
}

/** Starts, resumes or approves a run, and follows its events. Throws if the server refused. */
export async function follow(id: string, path: string, body: object, onStart?: () => void): Promise<void> {
  const response = await call(path, { ...body, mode: "stream" });
  streaming.set(id, "");
  onStart?.();
  changed();
  try {
    for await (const [event, data] of events(response)) {
      const { type, text } = data as Chunk;
      if (event === "chunk" && (type === "text" || type === "reroute")) {
        // What came before a reroute is not the answer.
        streaming.set(id, type === "text" ? `${streaming.get(id)}${text}`.replace(/^\n+/, "") : "");
        activity.dispatchEvent(new Event("text"));
      }
      const result = data as Result;
      // These leave no mark in the run's record, where any other failure shows.
      if (event === "result" && !result.ok && result.error.code === "CONFLICT") throw new Error(result.error.message);
    }
  } finally {
    streaming.delete(id);
    changed();
  }
}

/** `EventSource` can neither post nor send a token. */
async function* events({ body }: Response): AsyncGenerator<[string, unknown]> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece?.done === false; piece = await reader?.read()) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const [, event, data] = /^event: (\w+)\ndata: (.*)/s.exec(block) ?? [];
      if (event && data) yield [event, JSON.parse(data)];
    }
  }
}
