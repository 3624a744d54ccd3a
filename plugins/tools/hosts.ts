import { z } from "zod";

/** Where requests may go. `origins` are as `URL` writes them, and a name that starts with `*.` covers those below it. */
export type Grant = { origins: string[]; headers: Record<string, string> };

const HOST = /^(https?:\/\/)?(\*\.)?([^\s/\\@*?#:]+|\[[\da-f:.]+\])(:\d+)?\/?$/i;

const host = z
  .string()
  .refine(
    (text) => HOST.test(text) && URL.canParse(text.includes("://") ? text : `https://${text}`),
    "must be a host such as api.example.com, *.example.com or http://localhost:8080, with no path",
  );

/** Header names are lower-cased, so that a caller's spelling cannot double one. */
export const headers = z
  .record(z.string(), z.string())
  .overwrite((given) => Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value])));

export const grant = z
  .preprocess(
    (entry) => (typeof entry === "string" ? { host: entry } : entry),
    z.strictObject({ host, headers: headers.optional() }),
  )
  .transform(({ host, headers }): Grant => {
    // Headers hold keys, so they travel unencrypted only where the config says http://.
    const schemes = host.includes("://") ? [""] : headers ? ["https://"] : ["https://", "http://"];
    return { origins: schemes.map((scheme) => new URL(scheme + host).origin), headers: headers ?? {} };
  });

/** The first grant that covers a URL's scheme, host and port. */
export function grantFor(grants: Grant[], { protocol, origin }: URL): Grant | undefined {
  const covers = (allowed: string): boolean => {
    const [scheme, parent] = allowed.split("//*");
    return parent === undefined ? origin === allowed : protocol === scheme && origin.endsWith(parent);
  };
  // A blob: URL has the origin of the URL inside it.
  return /^https?:$/.test(protocol) ? grants.find(({ origins }) => origins.some(covers)) : undefined;
}
