import { type Quirk, UNSUPPORTED } from "./dialect.js";

/** A request to `/chat/completions`, or one of its messages. */
export type Body = Record<string, unknown>;

export function mapMessages(body: Body, change: (message: Body) => Body): Body {
  return { ...body, messages: (body.messages as Body[]).map(change) };
}

/** The fields of Chat Completions that some servers need and others refuse. */
export const BODY_QUIRKS: Quirk<Body>[] = [
  // OpenAI's reasoning models use another name for this field.
  {
    refusal: [/max_tokens/, UNSUPPORTED],
    amend: ({ max_tokens, ...body }) => ({ ...body, max_completion_tokens: body.max_completion_tokens ?? max_tokens }),
  },
  // DeepSeek wants the field on every assistant message, even one that had no reasoning.
  {
    refusal: [/reasoning_content/, /passed back|missing/i],
    amend: (body) =>
      mapMessages(body, (message) =>
        message.role === "assistant" ? { ...message, reasoning_content: message.reasoning_content ?? "" } : message,
      ),
  },
  // Groq and Cerebras refuse the field.
  {
    refusal: [/reasoning_content/, UNSUPPORTED],
    amend: (body) => mapMessages(body, ({ reasoning_content: _, ...message }) => message),
  },
  {
    refusal: [/\breasoning\b/, UNSUPPORTED],
    amend: (body) => mapMessages(body, ({ reasoning: _, ...message }) => message),
  },
  { refusal: [/stream_options/, UNSUPPORTED], amend: ({ stream_options: _, ...body }) => body },
  // Leaving the field out is not enough, since these models reason by default.
  {
    refusal: [/tools with reasoning_effort/i],
    amend: (body) => (body.tools ? { ...body, reasoning_effort: "none" } : body),
    warning:
      'the model cannot both reason and call tools on Chat Completions, so requests with tools have reasoning_effort "none"; to have both, use ai-sdk with @ai-sdk/openai',
  },
];
