import { z } from "zod";
import { ConclaveError } from "../errors.js";
import { Message, type Notify, type Request, type Response } from "../wire/message.js";
import { NOTICES, type Notice, type Topic } from "./notices.js";

export type Inbound = Request | Response | Notice | (Notify & { topic?: undefined });

const CompiledMessage = z.compile(Message);

const text = z.string().max(256).optional().catch(undefined);
const CallFields = z
  .object({ kind: text, id: text, replyTo: text, seq: z.int().optional().catch(undefined) })
  .catch({});

/** A message that does not fit the protocol. */
export class InvalidMessage {
  /** The fields that can still be read, and that name the message's call. */
  readonly callFields: z.infer<typeof CallFields>;

  constructor(
    value: unknown,
    private readonly fault: string,
  ) {
    this.callFields = CallFields.parse(value);
  }

  error(kind: string | undefined): ConclaveError {
    const [code, what] =
      kind === "request" ? (["INVALID_INPUT", kind] as const) : (["INVALID_OUTPUT", "answer"] as const);
    return new ConclaveError(code, `the ${what} does not fit the protocol: ${this.fault}`);
  }
}

export function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Checks a message, and the payload of a notice. */
export function decode(value: unknown): Inbound | InvalidMessage {
  const { data: message, error } = CompiledMessage.safeParse(value);
  if (error) return new InvalidMessage(value, firstFault(error));
  if (message.body && !message.sender) return new InvalidMessage(value, "body needs a sender");
  if (message.kind !== "notify" || message.topic === undefined) return message as Inbound;
  if (!Object.hasOwn(NOTICES, message.topic)) return new InvalidMessage(value, "unknown topic");
  if (message.body) return message as Inbound;
  const payload = NOTICES[message.topic as Topic].safeParse(message.payload);
  return payload.error
    ? new InvalidMessage(value, firstFault(payload.error))
    : ({ ...message, payload: payload.data } as Notice);
}

function firstFault({ issues: [issue] }: z.ZodError): string {
  return `${issue?.path.join(".").slice(0, 200)}: ${issue?.message}`;
}
