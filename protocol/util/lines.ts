const NEWLINE = 10;

/** Joins a stream's chunks into whole lines, so that no character is cut in two and no byte is scanned twice. */
export class Lines {
  /** The length of the line that is not finished yet. */
  held = 0;
  private parts: Buffer[] = [];

  /** The lines that `chunk` completes, without the last line break. The chunk may be overwritten afterwards. */
  take(chunk: Buffer): string | undefined {
    const end = chunk.lastIndexOf(NEWLINE);
    let text: string | undefined;
    if (end >= 0) {
      text = this.held
        ? Buffer.concat([...this.parts, chunk.subarray(0, end)]).toString()
        : chunk.toString("utf8", 0, end);
      this.parts = [];
      this.held = 0;
    }
    if (end + 1 < chunk.length) {
      this.parts.push(Buffer.from(chunk.subarray(end + 1)));
      this.held += chunk.length - end - 1;
    }
    return text;
  }
}
