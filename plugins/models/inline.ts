import type { LanguageModelV3Content } from "@ai-sdk/provider";
import type { ToolSpec } from "../../protocol/plugin/model.js";
import type { Delta } from "./generate.js";
import type { ModelSettings } from "./settings.js";
import { CLOSING, LONGEST_TAG, OPENING, type Piece, TagSplitter, withOpeningTag } from "./tags.js";
import { readWrittenCall } from "./written-calls.js";

/** The families whose chat templates open the reasoning tag themselves. */
const OPENS_IN_PROMPT = /\br1\b|qwq|think|qwen-?3[._]\d|glm-?(4\.7|5)|minimax-m|nemotron|exaone-deep/i;

/** How such models begin to think. */
const THOUGHT_OPENERS = (
  "Okay,|Alright,|Hmm|We need|We are|We have|The user|The customer|This customer|User |Let me think|Let's|First,|" +
  "I need to|I should|Thinking Process|嗯|好的，|首先|用户"
).split("|");

function mayBeThought(text: string): boolean {
  const start = text.trimStart();
  return THOUGHT_OPENERS.some((opener) => opener.startsWith(start) || start.startsWith(opener));
}

export type StreamFilter = { push(delta: Delta): Delta[]; end(): Delta[] };

/** Takes out of one model's text the reasoning and the tool calls that its server has left there. */
export class InlineParts {
  /** Whether the next reply is expected to start inside a reasoning tag. It is undefined while nothing tells. */
  private startsOpen: boolean | undefined;

  constructor(
    modelId: string,
    private readonly mode: ModelSettings["reasoningTags"],
  ) {
    this.startsOpen = OPENS_IN_PROMPT.test(modelId) || undefined;
  }

  /** Splits a whole reply. Returns undefined if it holds a malformed tool call. */
  separate(content: LanguageModelV3Content[], tools: ToolSpec[]): LanguageModelV3Content[] | undefined {
    const mayStartOpen = this.mode !== "keep" && !content.some(({ type }) => type === "reasoning");
    const first = content.find(({ type }) => type === "text");
    // A server that has parsed the calls may have left their text in place too.
    const hasCalls = content.some(({ type }) => type === "tool-call");
    const parts: LanguageModelV3Content[] = [];
    for (const part of content) {
      if (part.type !== "text" || !part.text.trim()) {
        parts.push(part);
        continue;
      }
      const text = part === first && mayStartOpen ? withOpeningTag(part.text) : part.text;
      if (part === first) this.startsOpen = text !== part.text;
      if (!OPENING.test(text)) {
        parts.push(part);
        continue;
      }
      const splitter = this.splitter(tools);
      const pieces = [...splitter.push(text), ...splitter.end()];
      const joined = (type: Piece["type"]) => pieces.map((piece) => (piece.type === type ? piece.text : "")).join("");
      const reasoning = joined("reasoning").trim();
      if (reasoning) parts.push({ type: "reasoning", text: reasoning });
      parts.push({ ...part, text: joined("text") });
      for (const piece of pieces) {
        if (piece.type !== "call" || hasCalls) continue;
        const call = readWrittenCall(piece.text, tools);
        if (!call) return undefined;
        parts.push(call);
      }
    }
    return parts;
  }

  /**
   * Splits a stream. If the reply may start inside a tag, its text is held until the closing tag or the end. A user must
   * never see reasoning, so for one it is also held until a reply has shown which kind of model this is.
   */
  filter(tools: ToolSpec[], isForUser: boolean): StreamFilter {
    const splitter = this.splitter(tools);
    const shown = (pieces: Piece[]) => pieces.filter((piece): piece is Delta => piece.type !== "call");
    const startsOpen = this.mode === "auto" ? this.startsOpen : this.mode === "open";
    let held = startsOpen === false ? undefined : "";
    let start = "";
    let tail = "";
    const release = () => {
      const text = withOpeningTag(held ?? "");
      held = undefined;
      return splitter.push(text);
    };
    return {
      push(delta) {
        if (delta.type === "reasoning") return held === undefined ? [delta] : [...shown(release()), delta];
        if (held === undefined) return shown(splitter.push(delta.text));
        held += delta.text;
        tail = tail.slice(-LONGEST_TAG) + delta.text;
        if (start.length < LONGEST_TAG) start += delta.text;
        return CLOSING.test(tail) || !(startsOpen ?? (isForUser || mayBeThought(start))) ? shown(release()) : [];
      },
      end: () => shown([...release(), ...splitter.end()]),
    };
  }

  private splitter(tools: ToolSpec[]): TagSplitter {
    const types: Piece["type"][] = this.mode === "keep" ? [] : ["reasoning"];
    return new TagSplitter(tools.length ? [...types, "call"] : types);
  }
}
