import type { APICallError } from "@ai-sdk/provider";

/** One way in which a server departs from the common format, and how a request is amended for it. */
export type Quirk<T> = {
  /** Patterns that must all be in the server's refusal. */
  refusal: RegExp[];
  /** Amending a request a second time must change nothing. */
  amend(request: T): T;
  /** What the log says when the quirk overrides a user's setting. */
  warning?: string;
  /** The quirk concerns one request, and is not applied to later ones. */
  once?: boolean;
};

export const UNSUPPORTED =
  /unsupported|not support|unknown|unrecognized|unexpected|not permitted|not allowed|deprecated|duplicate/i;

/** llama.cpp reports a chat template's refusal as a 500. */
const REFUSAL_STATUSES: unknown[] = [400, 422, 500];

/** Learns how one server differs from the common format, from the requests that it refuses. */
export class Dialect<T> {
  private readonly learnt = new Set<Quirk<T>>();

  /** Quirks are applied in the order of the list. */
  constructor(
    private readonly quirks: Quirk<T>[],
    private readonly warn: (message: string) => void,
  ) {}

  amend(request: T): T {
    return this.quirks.reduce((amended, quirk) => (this.learnt.has(quirk) ? quirk.amend(amended) : amended), request);
  }

  /** Returns the request to send in place of a refused one, or undefined if no quirk explains the refusal. */
  learn(error: unknown, sent: T): T | undefined {
    const { statusCode, responseBody = "" } = Object(error) as Partial<APICallError>;
    if (!REFUSAL_STATUSES.includes(statusCode)) return undefined;
    const quirk = this.quirks.find(
      ({ refusal, amend }) =>
        refusal.every((pattern) => pattern.test(responseBody)) && JSON.stringify(amend(sent)) !== JSON.stringify(sent),
    );
    if (!quirk) return undefined;
    if (quirk.warning && !this.learnt.has(quirk)) this.warn(quirk.warning);
    if (!quirk.once) this.learnt.add(quirk);
    return this.amend(quirk.amend(sent));
  }
}
