import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import { type FilePart, filePart, isFilePart, problemOf, textInFile } from "../../protocol/plugin/parts.js";
import type { Rule } from "./patterns.js";

/** How much of the text already sent a stream keeps, for patterns that look behind. */
const LOOK_BEHIND = 256;

/** Past this much held text, a stream searches only as the text grows by a quarter, which keeps its work linear. */
const LONG_HOLD = 512;

/** A whole number of this size or more has enough digits to be a card number. */
const LONG_NUMBER = 1e12;

type Span = { start: number; end: number; replace: string };

/** The matches of all rules, in order. Overlapping ones become one, so that no part of either shows. */
function findSpans(text: string, from: number, rules: Rule[]): Span[] {
  const found: Span[] = [];
  for (const { pattern, replace, confirm } of rules) {
    pattern.lastIndex = from;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      const { index, 0: matched } = match;
      const span = { start: index, end: index + matched.length, replace };
      if (matched && (confirm?.(matched, text, index) ?? true) && !isReplacement(text, span, rules)) found.push(span);
      else pattern.lastIndex = index + ((text.codePointAt(index) ?? 0) > 0xffff ? 2 : 1);
    }
  }
  const spans: Span[] = [];
  for (const span of found.sort((a, b) => a.start - b.start)) {
    const last = spans.at(-1);
    if (last && span.start < last.end) last.end = Math.max(last.end, span.end);
    else spans.push(span);
  }
  return spans;
}

/** Text is redacted at each call that it passes, so a match that lies within an earlier replacement is left alone. */
function isReplacement(text: string, { start, end }: Span, rules: Rule[]): boolean {
  return rules.some(({ replace }) => {
    return (
      replace.length >= end - start &&
      text.slice(Math.max(0, end - replace.length), start + replace.length).includes(replace)
    );
  });
}

function replaceSpans(text: string, from: number, to: number, spans: Span[]): string {
  let result = "";
  let at = from;
  for (const { start, end, replace } of spans) {
    if (start >= to) break;
    result += text.slice(at, start) + replace;
    at = end;
  }
  return result + text.slice(at, to);
}

export function redactText(text: string, rules: Rule[]): string {
  return replaceSpans(text, 0, text.length, findSpans(text, 0, rules));
}

export function redactJson(value: Json, rules: Rule[]): Json {
  if (typeof value === "string") return redactText(value, rules);
  if (typeof value === "number" && Number.isInteger(value) && value >= LONG_NUMBER) {
    const text = redactText(String(value), rules);
    return text === String(value) ? value : text;
  }
  if (Array.isArray(value)) return value.map((item) => redactJson(item, rules));
  if (!isJsonObject(value)) return value;
  if (isFilePart(value) && value.data !== undefined && !problemOf(value)) return redactFile(value, rules);
  // Two keys may redact to the same text; a number keeps both fields.
  const fields = new Map<string, Json>();
  for (const [key, field] of Object.entries(value)) {
    let name = redactText(key, rules);
    while (fields.has(name)) name += ` ${fields.size + 1}`;
    fields.set(name, redactJson(field, rules));
  }
  return Object.fromEntries(fields);
}

/** A match in base64 is chance, and replacing it would ruin the file. A text file is searched as the text that it holds. */
function redactFile(file: FilePart, rules: Rule[]): Json {
  const text = textInFile(file);
  const redacted = text === undefined ? text : redactText(text, rules);
  const { data } = redacted === undefined || redacted === text ? file : filePart(Buffer.from(redacted), file.mediaType);
  const { type, mediaType } = file;
  return { ...(redactJson({ ...file, data: null }, rules) as JsonObject), type, mediaType, data: data as string };
}

/** `sent` is how much of `text` has been emitted. */
export type StreamState = { readonly text: string; readonly sent: number; readonly nextSearch: number };

/**
 * Redacts a stream, with the same result as `redactText` on the whole. It buffers only text that may yet start a match.
 */
export class StreamRedactor {
  constructor(
    private readonly rules: Rule[],
    public state: StreamState = { text: "", sent: 0, nextSearch: 0 },
  ) {}

  push(piece: string): string {
    const { rules } = this;
    this.state = { ...this.state, text: this.state.text + piece };
    const { text, sent, nextSearch } = this.state;
    if (text.length < nextSearch) return "";
    let cut = Math.min(...rules.map((rule) => undecidedFrom(text, sent, rule)));
    if (cut > sent && /[\ud800-\udbff]/.test(text.charAt(cut - 1))) cut--;
    const spans = cut > sent ? findSpans(text, sent, rules) : [];
    cut = spans.find(({ start, end }) => start < cut && cut < end)?.start ?? cut;
    const behind = Math.min(cut, LOOK_BEHIND);
    const held = text.length - cut;
    this.state = {
      text: text.slice(cut - behind),
      sent: behind,
      nextSearch: held > LONG_HOLD ? behind + held * 1.25 : 0,
    };
    return replaceSpans(text, sent, cut, spans);
  }

  end(): string {
    const { text, sent } = this.state;
    return replaceSpans(text, sent, text.length, findSpans(text, sent, this.rules));
  }
}

/** The first position at which more text could still change whether a rule matches. */
function undecidedFrom(text: string, sent: number, { alphabet, unfinished, maxLength }: Rule): number {
  const earliest = Math.max(sent, text.length - maxLength);
  if (!alphabet) return earliest;
  let at = text.length;
  while (at > earliest && alphabet.test(text.charAt(at - 1))) at--;
  const opened = unfinished ? text.slice(earliest).search(unfinished) : -1;
  return opened < 0 ? at : Math.min(at, earliest + opened);
}
