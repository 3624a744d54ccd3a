import type { APICallError } from "@ai-sdk/provider";

type Body = Record<string, unknown>;

/** A request field that some servers need and others refuse. `amend` returns the body without the field. */
type FieldQuirk = { field: string; amend(body: Body): Body };

const DIFFERENCES: FieldQuirk[] = [
  // OpenAI's reasoning models use another name for this field.
  {
    field: "max_tokens",
    amend: ({ max_tokens, ...body }) => ({ ...body, max_completion_tokens: body.max_completion_tokens ?? max_tokens }),
  },
  // DeepSeek needs its reasoning back; Groq and Cerebras refuse theirs.
  {
    field: "reasoning_content",
    amend: (body) => ({
      ...body,
      messages: (body.messages as Body[]).map(({ reasoning_content: _, ...message }) => message),
    }),
  },
  { field: "stream_options", amend: ({ stream_options: _, ...body }) => body },
];

const REFUSAL = /unsupported|not supported|unknown|unrecognized|unexpected|not permitted|not allowed/i;

/** Learns how one server differs from the common format, from the requests that it refuses. */
export class Dialect {
  private readonly learnt = new Set<FieldQuirk>();

  amend(body: Body): Body {
    let amended = body;
    for (const difference of this.learnt) amended = difference.amend(amended);
    return amended;
  }

  /** Returns true if the server refused a field of this request, which later requests will leave out. */
  learn(error: unknown): boolean {
    const { statusCode, responseBody = "", requestBodyValues } = Object(error) as Partial<APICallError>;
    if ((statusCode !== 400 && statusCode !== 422) || !REFUSAL.test(responseBody)) return false;
    const sent = JSON.stringify(requestBodyValues);
    const refused = DIFFERENCES.find(
      ({ field, amend }) => responseBody.includes(field) && JSON.stringify(amend(JSON.parse(sent))) !== sent,
    );
    if (refused) this.learnt.add(refused);
    return refused !== undefined;
  }
}
