import { createHash } from "node:crypto";
import type { LanguageModelV3CallOptions, LanguageModelV3Message } from "@ai-sdk/provider";
import { type Quirk, UNSUPPORTED } from "./dialect.js";
import { withoutSignedThinking, withoutStaleThinking } from "./signed-thinking.js";

type Options = LanguageModelV3CallOptions;
type Message = LanguageModelV3Message;

const BAD_SIGNATURE =
  /invalid\W+(signature\W+in\W+thinking|data\W+in\W+redacted_thinking)|thinking.{0,80}cannot be modified/i;

/** What some models demand of a prompt, whichever provider package reaches them. */
export const PROMPT_QUIRKS: Quirk<Options>[] = [
  {
    refusal: [/temperature/, UNSUPPORTED],
    amend: ({ temperature: _, ...options }) => options,
    warning: "the model refuses the temperature that was set, so it is left out",
  },
  {
    refusal: [/system role (is )?not supported|developer instruction is not enabled/i],
    amend: (options) => ({ ...options, prompt: alternate(options.prompt.map(systemAsUser)) }),
  },
  {
    refusal: [/must alternate|should alternate|unexpected role|successive user or assistant/i],
    amend: (options) => ({ ...options, prompt: alternate(options.prompt) }),
  },
  // Mistral's models take only nine letters and digits, and every other provider takes those too.
  {
    refusal: [/tool[ _]?(call|use)/i, /length (of )?9|\bid\b.{0,80}(too long|should match pattern)/i],
    amend: (options) => ({ ...options, prompt: options.prompt.map(withShortIds) }),
  },
  // These come last, since a signature covers the prompt as it is sent.
  { refusal: [BAD_SIGNATURE], amend: withoutStaleThinking },
  { refusal: [BAD_SIGNATURE], amend: withoutSignedThinking, once: true },
];

function spoken(role: "user" | "assistant", text: string): Message {
  return { role, content: [{ type: "text", text }] };
}

function systemAsUser(message: Message): Message {
  return message.role === "system" ? spoken("user", message.content) : message;
}

/** Makes the user speak first, and the user and the assistant take turns. No text changes its speaker. */
function alternate(prompt: Message[]): Message[] {
  const turns: Message[] = [];
  for (const message of prompt) {
    const last = turns.at(-1);
    if (last?.role === message.role) {
      turns[turns.length - 1] = merge(last, message);
      continue;
    }
    if (message.role === "assistant" && (!last || last.role === "system")) turns.push(spoken("user", "(start)"));
    if (message.role === "user" && last?.role === "tool") turns.push(spoken("assistant", "(no reply)"));
    turns.push(message);
  }
  return turns;
}

/** Adjacent texts become one, since many chat templates take no list of parts. */
function merge(first: Message, second: Message): Message {
  if (first.role === "system") return { ...first, content: `${first.content}\n\n${second.content}` };
  const parts = [...first.content];
  for (const part of second.content as typeof parts) {
    const last = parts.at(-1);
    if (part.type !== "text" || last?.type !== "text") parts.push(part);
    else parts[parts.length - 1] = { ...last, text: `${last.text}\n\n${part.text}` };
  }
  return { ...first, content: parts } as Message;
}

function withShortIds(message: Message): Message {
  if (message.role === "system") return message;
  const content = message.content.map((part) =>
    "toolCallId" in part ? { ...part, toolCallId: shortId(part.toolCallId) } : part,
  );
  return { ...message, content } as Message;
}

export function shortId(id: string): string {
  return /^[a-z\d]{9}$/i.test(id) ? id : createHash("sha256").update(id).digest("hex").slice(0, 9);
}
