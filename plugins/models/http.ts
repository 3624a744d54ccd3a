import type { Dispatcher } from "undici";

export type Rewrite = (json: string) => string;

type Post = { headers: Record<string, string>; body: string; signal?: AbortSignal };

/** A response, as far as it came. With an `error` it has no body, and has a status only if its head had arrived. */
type WholeResponse = { status?: number; headers?: Record<string, string>; body: string; error?: Error };

const utf8 = new TextDecoder();

/** Posts a request and gathers its response, with no stream in between. It follows no redirect. */
export function post(dispatcher: Dispatcher, url: URL, { headers, body, signal }: Post): Promise<WholeResponse> {
  return new Promise((resolve) => {
    const response: WholeResponse = { body: "" };
    const chunks: Buffer[] = [];
    let request: Dispatcher.DispatchController | undefined;
    const end = (error?: Error) => {
      signal?.removeEventListener("abort", abort);
      if (error) response.error = error;
      else response.body = utf8.decode(Buffer.concat(chunks));
      resolve(response);
    };
    // A request that still waits for its connection is aborted when it gets one.
    const abort = () => (request ? request.abort(signal?.reason) : end(signal?.reason));
    signal?.addEventListener("abort", abort);
    dispatcher.dispatch(
      { origin: url.origin, path: url.pathname + url.search, method: "POST", headers, body },
      {
        onRequestStart(controller) {
          request = controller;
          if (signal?.aborted) abort();
        },
        onResponseStart(_, status, received) {
          response.status = status;
          response.headers = received as Record<string, string>;
        },
        onResponseData: (_, chunk) => void chunks.push(chunk),
        onResponseEnd: () => end(),
        onResponseError: (_, error) => end(error),
      },
    );
  });
}

/**
 * As much of `fetch` as the provider package uses, on undici's own `request`, which takes a fraction of the CPU.
 * It follows no redirect, so the key goes only to the configured host.
 */
export function fetchThrough(dispatcher: Dispatcher, rewrite?: Rewrite): typeof fetch {
  return async (url, init) => {
    const { origin, pathname, search } = new URL(url as string);
    const { headers, body, signal } = init as Post;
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
