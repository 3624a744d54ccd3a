import { z } from "zod";
import { covers, host, originsOf } from "../../protocol/settings/hosts.js";

/** Where requests may go. `origins` are as `URL` writes them, and a name that starts with `*.` covers those below it. */
export type Grant = { origins: string[]; headers: Record<string, string> };

/** Header names are lower-cased, so that a caller's spelling cannot double one. */
export const headers = z
  .record(z.string(), z.string())
  .overwrite((given) => Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value])));

const HostEntry = z.strictObject({ host, headers: headers.optional() });
export type HostEntry = z.infer<typeof HostEntry>;

export const grant = z
  .preprocess((entry) => (typeof entry === "string" ? { host: entry } : entry), HostEntry)
  .transform(({ host, headers }): Grant => {
    // Headers hold keys, so they travel unencrypted only where the config says http://.
    return { origins: originsOf(host, headers && ["https://"]), headers: headers ?? {} };
  });

/** The first grant that covers a URL's scheme, host and port. */
export function grantFor(grants: Grant[], url: URL): Grant | undefined {
  // A blob: URL has the origin of the URL inside it.
  if (!/^https?:$/.test(url.protocol)) return undefined;
  return grants.find(({ origins }) => origins.some((origin) => covers(origin, url)));
}
