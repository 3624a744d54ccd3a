import type { Lines } from "./types.js";

const LINE_END = /\r\n|\n|\r/;

export async function* readLines(chunks: AsyncIterable<Uint8Array>, maxLength: number): Lines {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let unfinished = "";
  let afterReturn = false;
  for await (const bytes of chunks) {
    const text = decoder.decode(bytes, { stream: true });
    // A chunk may end between the two halves of a CRLF.
    const lines = (afterReturn && text.startsWith("\n") ? text.slice(1) : text).split(LINE_END);
    afterReturn = text.endsWith("\r");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    if (unfinished.length > maxLength) throw new Error(`a line is over ${maxLength} bytes long`);
    if (lines.length > 0) yield lines;
  }
  unfinished += decoder.decode();
  if (unfinished) yield [unfinished];
}

/** Reads pieces until `isEnough` holds for them, or none is left. `all` gives those again, and then the rest. */
export async function peek<T>(
  pieces: AsyncIterable<T>,
  isEnough: (seen: T[]) => boolean,
): Promise<{ seen: T[]; all: AsyncIterable<T> }> {
  const source = pieces[Symbol.asyncIterator]();
  const seen: T[] = [];
  while (!isEnough(seen)) {
    const { done, value } = await source.next();
    if (done) break;
    seen.push(value);
  }
  async function* all(): AsyncIterable<T> {
    yield* seen;
    yield* { [Symbol.asyncIterator]: () => source };
  }
  return { seen, all: all() };
}

/** Gives the first `count` lines that are not blank, and all the lines still to be read. */
export async function peekLines(source: Lines, count: number): Promise<{ head: string[]; lines: Lines }> {
  const head: string[] = [];
  const { all } = await peek(source, (seen) => {
    for (const line of seen.at(-1) ?? []) if (head.length < count && line.trim()) head.push(line.trim());
    return head.length === count;
  });
  return { head, lines: all };
}
