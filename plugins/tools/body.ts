import { promisify } from "node:util";
import { brotliDecompress, unzip } from "node:zlib";
import type { Dispatcher } from "undici";
import { ConclaveError } from "../../protocol/errors.js";

const inflate = promisify(unzip);
const DECOMPRESSORS = new Map(
  Object.entries({ gzip: inflate, "x-gzip": inflate, deflate: inflate, br: promisify(brotliDecompress) }),
);
const CHARSET = /;\s*charset="?([\w.:-]+)/i;

/** A response's text, by its Content-Encoding and the charset in its Content-Type. */
export async function readBody(
  { statusCode, headers, body }: Dispatcher.ResponseData,
  maxOutputLength: number,
): Promise<string> {
  let bytes = Buffer.from(await body.arrayBuffer());
  if (!bytes.length) return "";
  const encodings: string[] = String(headers["content-encoding"] ?? "").match(/[\w-]+/g) ?? [];
  const type = String(headers["content-type"] ?? "no Content-Type");
  try {
    for (const encoding of encodings.map((each) => each.toLowerCase()).reverse()) {
      const decompress = DECOMPRESSORS.get(encoding);
      if (decompress) bytes = await decompress(bytes, { maxOutputLength });
      else if (encoding !== "identity") throw new Error(`the Content-Encoding "${encoding}" is not supported`);
    }
    const charset = CHARSET.exec(type)?.[1];
    // With no charset, bytes that are not UTF-8 may be anything, such as an image.
    const decoder = new TextDecoder(charset, { fatal: !charset });
    // Streaming avoids a shortcut in some versions of Node, which loses the euro sign and quotes of Windows-1252.
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code === "ERR_BUFFER_TOO_LARGE") throw cause;
    const problem = `the response (status ${statusCode}, ${type}) cannot be read as text: ${message}`;
    throw new ConclaveError("INVALID_OUTPUT", problem, { cause });
  }
}
