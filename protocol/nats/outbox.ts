/** Messages in one array. More would leave the two ends working in turns. */
export const MAX_BATCH = 32;

interface Publisher {
  readonly maxPayload: number;
  publish(subject: string, text: string): void;
}

/** Collects the messages that are posted in one turn of the loop, and sends those for one subject as arrays. */
export class Outbox {
  private posted = new Map<string, string[]>();
  private isFlushDue = false;

  constructor(
    private readonly bus: Publisher,
    private readonly beforeFlush: () => void,
  ) {}

  /** Sends a message at the end of this turn of the loop. Only a process with an inbox takes arrays. */
  post(subject: string, text: string): void {
    if (!this.posted.get(subject)?.push(text)) this.posted.set(subject, [text]);
    this.flushSoon();
  }

  /** Splits texts into batches of at most `most` that each fit in one message. */
  *batches(texts: string[], most: number): Generator<[text: string, from: number, to: number]> {
    for (let from = 0, to = 1; from < texts.length; from = to++) {
      let length = (texts[from] as string).length + 2;
      for (; to < texts.length && to - from < most; to++) {
        length += (texts[to] as string).length + 1;
        if (length * 3 > this.bus.maxPayload) break;
      }
      yield [to - from === 1 ? (texts[from] as string) : `[${texts.slice(from, to).join(",")}]`, from, to];
    }
  }

  flushSoon(): void {
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    process.nextTick(this.flush);
  }

  readonly flush = (): void => {
    if (!this.isFlushDue) return;
    this.isFlushDue = false;
    this.beforeFlush();
    const { posted } = this;
    if (posted.size === 0) return;
    this.posted = new Map();
    for (const [subject, texts] of posted) {
      for (const [text] of this.batches(texts, MAX_BATCH)) this.bus.publish(subject, text);
    }
  };
}
