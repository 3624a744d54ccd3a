import type { Lines } from "./types.js";

/** The most bytes of a file that cannot be streamed. */
export const MAX_WHOLE = 256 * 2 ** 20;

export function requireFit(bytes: number, limit = MAX_WHOLE): void {
  if (bytes <= limit) return;
  throw new Error(`it is over ${limit / 2 ** 20} MB, the most that is read whole; CSV and JSONL may be of any size`);
}

async function gather<T>(pieces: AsyncIterable<T>, sizeOf: (piece: T) => number, limit?: number): Promise<T[]> {
  const all: T[] = [];
  let size = 0;
  for await (const piece of pieces) {
    size += sizeOf(piece);
    requireFit(size, limit);
    all.push(piece);
  }
  return all;
}

export async function wholeBytes(chunks: AsyncIterable<Uint8Array>): Promise<Buffer> {
  return Buffer.concat(await gather(chunks, (chunk) => chunk.length));
}

export async function wholeText(lines: Lines, limit?: number): Promise<string> {
  const sizeOf = (piece: string[]): number => piece.reduce((sum, line) => sum + line.length + 1, 0);
  return (await gather(lines, sizeOf, limit)).flat().join("\n");
}
