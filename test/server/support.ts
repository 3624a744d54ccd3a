import { request } from "node:http";
import { text } from "node:stream/consumers";
import { ConclaveError, type Context } from "conclave-agents";
import { type ServeOptions, serve } from "conclave-agents/server";
import { onTestFinished } from "vitest";
import { gate, start } from "../support.js";

export const echo = (input: unknown) => input;

export const outage = () => Promise.reject(new ConclaveError("UNAVAILABLE", "the model is down"));

/** A pipeline of these functions or entries. */
export const stages = (...uses: unknown[]) => ({
  agents: {
    main: { mode: "pipeline", stages: uses.map((_, i) => `stage${i}`) },
    ...Object.fromEntries(uses.map((use, i) => [`stage${i}`, typeof use === "function" ? { use } : use])),
  },
});

/** A server on a free port of loopback, closed when the test ends. */
export async function served(config: object, options: ServeOptions = {}) {
  const app = await start({ record: true, drain: 200, ...config });
  const server = await serve(app, { port: 0, ...options });
  onTestFinished(() => server.close());
  return { app, server, ...client(server.url) };
}

export function client(url: string) {
  const send = (path: string, body?: unknown, headers: Record<string, string> = {}, signal?: AbortSignal) =>
    fetch(url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(body),
      signal,
    });
  const call = async (...args: Parameters<typeof send>) => {
    const response = await send(...args);
    return { status: response.status, headers: response.headers, body: (await response.json()) as any };
  };
  return { url, send, call };
}

/** For the headers that `fetch` will not let a caller set. */
export function raw(url: string, headers: Record<string, string>, method = "GET", body?: string) {
  return new Promise<{ status?: number; headers: any; text: string }>((resolve, reject) => {
    request(url, { method, headers }, async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, text: await text(response) }),
    )
      .on("error", reject)
      .end(body);
  });
}

export function parseEvents(stream: string): [string, any][] {
  return [...stream.matchAll(/^event: (\w+)\ndata: (.*)$/gm)].map(([, event, data]) => [event!, JSON.parse(data!)]);
}

/** An agent that answers when the test lets it, and says when it was entered and stopped. */
export function held() {
  const [entered, release, stopped] = [gate(), gate(), gate<string>()];
  const use = async (input: unknown, ctx: Context) => {
    ctx.onAbort(({ code }) => stopped.open(code));
    await ctx.write("working");
    entered.open();
    await release;
    return input;
  };
  return { use, entered, release, stopped };
}
