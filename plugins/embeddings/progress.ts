import type { Log } from "../../protocol/plugin/context.js";

const BAR_WIDTH = 24;

/** `total` is 0 when the size is unknown. */
type Download = { label: string; total: number; log: Log };

const megabytes = (bytes: number): number => Math.round(bytes / 2 ** 20);

/** Passes a download on, drawing a bar on a terminal. Anywhere else it logs one line. */
export async function* withProgress(
  chunks: AsyncIterable<Uint8Array>,
  { label, total, log }: Download,
): AsyncGenerator<Uint8Array> {
  if (!process.stderr.isTTY || !total) {
    log.info(`downloading ${label}${total ? ` (${megabytes(total)} MB)` : ""}, which happens once`);
    return yield* chunks;
  }
  let received = 0;
  let drawn = "";
  try {
    for await (const chunk of chunks) {
      received += chunk.length;
      const bar = "#".repeat(Math.min(1, received / total) * BAR_WIDTH).padEnd(BAR_WIDTH, "-");
      const line = `\r${label} [${bar}] ${megabytes(received)}/${megabytes(total)} MB`;
      if (line !== drawn) process.stderr.write(line);
      drawn = line;
      yield chunk;
    }
  } finally {
    process.stderr.write("\n");
  }
}
