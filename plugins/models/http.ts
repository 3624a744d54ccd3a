import type { Dispatcher } from "undici";

type Rewrite = (json: string) => string;

/**
 * As much of `fetch` as the provider package uses, on undici's own `request`, which takes a fraction of the CPU.
 * It follows no redirect, so the key goes only to the configured host.
 */
export function fetchThrough(dispatcher: Dispatcher, rewrite?: Rewrite): typeof fetch {
  return async (url, init) => {
    const { origin, pathname, search } = new URL(url as string);
    const { headers, body, signal } = init as { headers: Record<string, string>; body: string; signal?: AbortSignal };
    const response = await dispatcher
      .request({ origin, path: pathname + search, method: "POST", headers, body, signal })
      .catch((cause) => {
        // `fetch` reports a network failure in this form, and the provider package recognises one by it.
        throw new TypeError("fetch failed", { cause });
      });
    // The body is read only as fast as the reply is, which `Readable.toWeb` would not ensure on Node 20.
    return new Response(rewrite ? rewritten(response, rewrite) : response.body, {
      status: response.statusCode,
      headers: response.headers as Record<string, string>,
    });
  };
}

/** A stream is rewritten line by line, and any other body whole. */
async function* rewritten({ body, headers }: Dispatcher.ResponseData, rewrite: Rewrite): AsyncGenerator<Uint8Array> {
  const isStream = !String(headers["content-type"]).includes("json");
  const decoder = new TextDecoder();
  let rest = "";
  for await (const bytes of body as AsyncIterable<Buffer>) {
    const text = decoder.decode(bytes, { stream: true });
    const end = isStream ? text.lastIndexOf("\n") + 1 : 0;
    if (end) yield Buffer.from(rewrite(rest + text.slice(0, end)));
    rest = end ? text.slice(end) : rest + text;
  }
  // An empty chunk would stall the `Response`.
  if (rest) yield Buffer.from(rewrite(rest));
}
