import type { Chunk } from "../../protocol/plugin/context.js";
import { digest } from "../dispatch/journal/keys.js";

type Listener = (chunk: Chunk) => void | Promise<void>;

/** Characters. What is streamed past them is not remembered. */
const MAX_SIZE = 1_000_000;

/**
 * What a run has streamed: each stretch of text, and a digest of each chunk between them. A run that goes on after a
 * pause writes much of that again, and its listener is spared it. Only a whole stretch counts as a repeat, so that new
 * text which begins like an old one loses nothing.
 */
export class StreamHistory {
  private readonly repeats: string[];
  /** Text that may yet turn out to be a repeat. */
  private held: Chunk[] = [];
  private heldText = "";
  private readonly pieces: string[];
  private stretch = "";
  private size = 0;

  constructor(
    private readonly listener: Listener,
    earlier: string[] = [],
  ) {
    this.repeats = [...earlier];
    this.pieces = [...earlier];
  }

  readonly write: Listener = (chunk) => {
    // A model's reasoning is never written again.
    if (chunk.type === "reasoning") return this.listener(chunk);
    if (!this.repeats.length) return this.send(chunk);
    if (chunk.type !== "text") return this.release(this.takeRepeat(digestOf(chunk)) ? [] : [chunk]);
    this.held.push(chunk);
    this.heldText += chunk.text;
    if (this.takeRepeat(this.heldText)) this.held = [];
    else if (this.repeats.some((piece) => piece.startsWith(this.heldText))) return undefined;
    return this.release();
  };

  /** Gives all that has been shown, in this attempt and before it. */
  end(): string[] {
    // The run is over, so a listener can no longer slow it or fail it.
    this.release().catch(() => {});
    return [...this.pieces, this.stretch].filter(Boolean);
  }

  private takeRepeat(piece: string): boolean {
    const at = this.repeats.indexOf(piece);
    return at >= 0 && this.repeats.splice(at, 1).length > 0;
  }

  private async release(more: Chunk[] = []): Promise<void> {
    this.heldText = "";
    await Promise.all([...this.held.splice(0), ...more].map((chunk) => this.send(chunk)));
  }

  private send(chunk: Chunk): void | Promise<void> {
    if (this.size < MAX_SIZE) {
      const piece = chunk.type === "text" ? String(chunk.text) : digestOf(chunk);
      this.size += piece.length;
      if (chunk.type === "text") this.stretch += piece;
      else {
        this.pieces.push(this.stretch, piece);
        this.stretch = "";
      }
    }
    return this.listener(chunk);
  }
}

function digestOf(chunk: Chunk): string {
  return `\0${digest(JSON.stringify(chunk))}`;
}
