import { withoutCourtesies, withoutGreeting } from "./courtesies.js";
import { htmlToText, isHtml } from "./html.js";
import { splitHeaders, splitThread } from "./thread.js";

/** A message, and what its writer says in it. */
export type Message = {
  /** For rules: the text without markup or quoted mail, then the subject if there is one. */
  unquoted: string[];
  /** For the classifier: the writer's own words. */
  written: string;
  /** `written` with a reply's subject or a forwarded message, for when it does not say enough alone. */
  withContext?: string;
  /** Whether `withContext` has a forwarded message. */
  forwards?: boolean;
};

const REPLY = /^(?:(?:re|aw|sv|r|回复|答复) ?[:：] ?)+/i;
const FORWARDED = /^(?:(?:fwd?|wg|tr|rv|转发) ?[:：] ?)+/i;
const [MAX_LINES, MAX_LINE, MAX_DEPTH] = [500, 2000, 3];

/** Sees through HTML, greetings, signatures, disclaimers and quoted mail. */
export function readMessage(text: string, subject = ""): Message {
  const plain = isHtml(text) ? htmlToText(text).trim() : text;
  if (subject === "" && !plain.includes("\n")) return { unquoted: [plain], written: withoutGreeting(plain) || plain };
  const lines = plain.split("\n", MAX_LINES).map((line) => line.slice(0, MAX_LINE).trim());
  const message = readLines(lines, subject.slice(0, MAX_LINE).trim(), 0);
  const unquoted = [message.own ?? plain, ...(message.subject ? [message.subject] : [])];
  const { withContext, forwards } = message;
  return { unquoted, written: message.written || message.own || plain, withContext, forwards };
}

/** `own` is there if anything was quoted. */
type Parts = Omit<Message, "unquoted"> & { own?: string; subject: string };

function readLines(lines: string[], given: string, depth: number): Parts {
  const headers = splitHeaders(lines);
  const subject = given || (headers.subject ?? "");
  const thread = splitThread(headers.body);
  const body = withoutCourtesies(thread.own);
  const topic = subject.replace(REPLY, "").replace(FORWARDED, "");
  // Outlook marks a forward only in the subject. A bare quotation is all that its sender has to say.
  const isPassedOn = thread.isForward || FORWARDED.test(subject) || body === "";
  const quotes = thread.earlier.length > 0;
  const passedOn = isPassedOn && quotes && depth < MAX_DEPTH ? readLines(thread.earlier, "", depth + 1).written : "";
  const whole = joined(topic, body, passedOn);
  // A reply keeps its subject when the conversation has moved on.
  const written = body === "" ? whole : REPLY.test(subject) ? body : joined(topic, body);
  const own = quotes ? joined(thread.own.join("\n").trim(), passedOn) : undefined;
  return { own, subject, written, withContext: whole === written ? undefined : whole, forwards: passedOn !== "" };
}

function joined(...texts: string[]): string {
  return [...new Set(texts)].filter(Boolean).join("\n");
}
