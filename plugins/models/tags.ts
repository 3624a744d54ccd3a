/** `call` is the inside of a `<tool_call>` tag. */
export type Piece = { type: "text" | "reasoning" | "call"; text: string };

type Tag = { type: "reasoning" | "call"; open: string; close: string };

const REASONING_TAGS = [
  ...["think", "thinking", "thought", "reasoning", "seed:think"].map((name) => [`<${name}>`, `</${name}>`]),
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
  ["<|begin_of_thought|>", "<|end_of_thought|>"],
  ["<|START_THINKING|>", "<|END_THINKING|>"],
  ["<|channel>thought", "<channel|>"],
  ["<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"],
].map(([open, close]) => ({ type: "reasoning", open, close }) as Tag);
const TAGS: Tag[] = [...REASONING_TAGS, { type: "call", open: "<tool_call>", close: "</tool_call>" }];

const anyOf = (texts: string[]) => texts.map((text) => text.replace(/[|[\]]/g, "\\$&")).join("|");
const OPENINGS = TAGS.map(({ open }) => open);
export const OPENING = new RegExp(anyOf(OPENINGS));
export const CLOSING = new RegExp(anyOf(REASONING_TAGS.map(({ close }) => close)));
export const LONGEST_TAG = Math.max(...TAGS.map(({ close }) => close.length));

const hasOddBackticks = (text: string) => text.includes("`") && text.split("`").length % 2 === 0;

/** Some chat templates put the opening tag in the prompt, so the reply has only the closing one. This restores it. */
export function withOpeningTag(text: string): string {
  const match = CLOSING.exec(text);
  const tag = match && REASONING_TAGS.find(({ close }) => close === match[0]);
  if (!tag) return text;
  const before = text.slice(0, match.index);
  const isQuoted =
    (hasOddBackticks(before) && text.includes("`", match.index)) || /^\s*(\{\s*"|\[\s*["{])/.test(before);
  return isQuoted || before.includes(tag.open) ? text : tag.open + text;
}

/**
 * Splits a model's text at its tags, with the same result however the text is cut into chunks. A tag between backticks
 * is text, and so is a reasoning tag in the middle of a line.
 */
export class TagSplitter {
  /** The end of the input, while it may be the start of a tag. */
  private pending = "";
  /** White space that is dropped if a tag follows it, at the start of the text. */
  private blank = "";
  private position: "start" | "after-tag" | "text" = "start";
  private tag: Tag | undefined;
  private call = "";
  private isLineStart = true;
  private isInCode = false;
  private pieces: Piece[] = [];

  constructor(private readonly types: Piece["type"][]) {}

  push(chunk: string): Piece[] {
    let rest = this.pending + chunk;
    this.pending = "";
    while (rest) rest = this.tag ? this.readInside(rest, this.tag) : this.readOutside(rest);
    return this.pieces.splice(0);
  }

  /** A tag that is still open ends here. */
  end(): Piece[] {
    this.take(this.pending);
    this.closeTag();
    return this.pieces.splice(0);
  }

  private readOutside(text: string): string {
    const match = OPENING.exec(text);
    if (!match) return this.takeUpTo(OPENINGS, text);
    this.take(text.slice(0, match.index));
    const tag = TAGS.find(({ open }) => open === match[0]) as Tag;
    if (this.types.includes(tag.type) && !this.isInCode && (this.isLineStart || tag.type === "call")) this.tag = tag;
    else this.take(tag.open);
    return text.slice(match.index + tag.open.length);
  }

  private readInside(text: string, { close }: Tag): string {
    const end = text.indexOf(close);
    if (end < 0) return this.takeUpTo([close], text);
    this.take(text.slice(0, end));
    this.closeTag();
    return text.slice(end + close.length);
  }

  /** Takes the text, except for an end that the next chunk may complete into one of these tags. */
  private takeUpTo(tags: string[], text: string): "" {
    const tail = text.slice(-LONGEST_TAG);
    const starts = /[<[◁]/.test(tail) ? tail.split("").map((_, index) => tail.slice(index)) : [];
    this.pending = starts.find((start) => tags.some((tag) => tag.startsWith(start))) ?? "";
    this.take(text.slice(0, text.length - this.pending.length));
    return "";
  }

  private closeTag(): void {
    if (this.tag?.type === "call") this.pieces.push({ type: "call", text: this.call });
    [this.tag, this.call, this.blank, this.position, this.isLineStart] = [undefined, "", "", "after-tag", true];
  }

  private take(text: string): void {
    if (!text) return;
    if (this.tag?.type === "call") this.call += text;
    else if (this.tag) this.pieces.push({ type: "reasoning", text });
    else if (this.position !== "text" && !text.trim()) this.blank += text;
    else this.takeText(text);
  }

  private takeText(text: string): void {
    const shown = this.position === "after-tag" ? text.trimStart() : this.blank + text;
    [this.position, this.blank] = ["text", ""];
    const lastBreak = text.lastIndexOf("\n");
    this.isLineStart = (lastBreak >= 0 || this.isLineStart) && !text.slice(lastBreak + 1).trim();
    if (hasOddBackticks(text)) this.isInCode = !this.isInCode;
    this.pieces.push({ type: "text", text: shown });
  }
}
