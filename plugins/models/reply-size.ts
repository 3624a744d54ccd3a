import type { ModelSettings } from "./settings.js";

/** A stream spends some 300 bytes on each token, so this leaves room for the longest replies that models give. */
const DEFAULT_MAX_REPLY_SIZE = 64 * 2 ** 20;

/** The code that undici gives a response over its `maxResponseSize`. The other limits here use it too. */
export const REPLY_TOO_LARGE = "UND_ERR_RES_EXCEEDED_MAX_SIZE";

export function maxReplySize(settings: ModelSettings): number {
  return settings.maxReplySize ?? DEFAULT_MAX_REPLY_SIZE;
}

/** Gives a function that counts the pieces of one reply, and throws once they pass the limit. */
export function replyMeter(limit: number): (bytes: number) => void {
  let total = 0;
  return (bytes) => {
    total += bytes;
    if (total > limit) throw Object.assign(new Error(`over ${limit} bytes`), { code: REPLY_TOO_LARGE });
  };
}

/** `fetch`, with a limit on each response's body once it is decompressed. */
export function limitedFetch(limit: number, send: typeof fetch): typeof fetch {
  return async (url, init) => {
    const response = await send(url, init);
    if (!response.body) return response;
    const count = replyMeter(limit);
    const meter = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, controller) {
        count(bytes.length);
        controller.enqueue(bytes);
      },
    });
    return new Response(response.body.pipeThrough(meter), response);
  };
}
