import type { Matcher } from "../../protocol/patterns/job.js";
import { CREDENTIAL, PEM_END } from "../../protocol/util/credentials.js";
import { apart } from "../../protocol/util/text.js";

/** A kind of text to redact. `maxLength` and `alphabet` tell a stream how much text may yet become part of a match. */
export type Rule = {
  pattern: Matcher;
  replace: string;
  maxLength: number;
  /** Every character that a match, or what the pattern looks ahead at, can hold. Absent means any. */
  alphabet?: RegExp;
  /** Finds, at the end of a text, the start of a match that goes beyond `alphabet`. */
  unfinished?: RegExp;
  confirm?(match: string, text: string, start: number): boolean;
};

function passesLuhn(card: string): boolean {
  const digits = [...card.replace(/\D/g, "")].reverse().map((digit, i) => Number(digit) * (1 + (i % 2)));
  return digits.reduce((sum, digit) => sum + (digit > 9 ? digit - 9 : digit), 0) % 10 === 0;
}

const UUID = apart(/[\dA-Fa-f]{8}(?:-[\dA-Fa-f]{4}){3}-[\dA-Fa-f]{12}(?![\dA-Fa-f])/, /[\dA-Fa-f]/);
/** A UUID's length, and the characters on each side that show it to be whole. */
const UUID_REACH = 40;

/** Some UUIDs hold sixteen digits in fours that pass the Luhn check. */
function isCard(digits: string, text: string, start: number): boolean {
  if (!passesLuhn(digits)) return false;
  const from = Math.max(0, start - UUID_REACH);
  return ![...text.slice(from, start + UUID_REACH).matchAll(UUID)].some(
    ({ index, 0: uuid }) => from + index <= start && start + digits.length <= from + index + uuid.length,
  );
}

// Every repeat is bounded, so a search takes linear time whatever the text. \xa0 is the space that web pages use.
export const NAMED_RULES = {
  email: {
    pattern:
      /(?!(?<=\\)[nrt])[\p{sc=Latin}\w.%+-]{1,64}(?:@|%40)(?:[\p{sc=Latin}\d-]{1,63}\.){1,8}\p{sc=Latin}{2,24}/gu,
    alphabet: /[\p{sc=Latin}\w.%+@-]/u,
    maxLength: 610,
    replace: "[email]",
  },
  phone: {
    pattern: apart(
      /(?:\+[1-9](?:[ \xa0().-]{0,2}\d){7,14}|(?:\(\d{3}\)[ \xa0]?|\d{3}[.-])\d{3}[.-]\d{4})(?!\d)/,
      /[\w+]/,
    ),
    alphabet: /[\d \xa0().+-]/,
    maxLength: 48,
    replace: "[phone]",
  },
  card: {
    pattern: apart(/[2-6]\d{3}(?:\d{9,15}|(?:[ \xa0-]\d{4}){3}|[ \xa0-]\d{6}[ \xa0-]\d{4,5})(?!\d)/, /\d|\d\./),
    alphabet: /[\d \xa0-]/,
    unfinished: /\d{4}-[\da-f-]*$/i,
    maxLength: UUID_REACH,
    confirm: isCard,
    replace: "[card]",
  },
  iban: {
    pattern: apart(/[A-Z]{2}\d{2}(?:[ \xa0]?[A-Z\d]{4}){3,7}(?:[ \xa0]?[A-Z\d]{1,3})?\b/, /\w/),
    alphabet: /[A-Z\d \xa0]/,
    maxLength: 48,
    replace: "[iban]",
  },
  secret: {
    pattern: CREDENTIAL,
    alphabet: /[\w.-]/,
    unfinished: new RegExp(`-----BEGIN (?![^]*${PEM_END})`),
    maxLength: 10_200,
    replace: "[secret]",
  },
} satisfies Record<string, Rule>;
