import type { Dispatcher } from "undici";

/**
 * As much of `fetch` as the provider package uses, on undici's own `request`, which takes a fraction of the CPU.
 * It follows no redirect, so the key goes only to the configured host.
 */
export function fetchThrough(dispatcher: Dispatcher): typeof fetch {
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
    return new Response(response.body, {
      status: response.statusCode,
      headers: response.headers as Record<string, string>,
    });
  };
}
