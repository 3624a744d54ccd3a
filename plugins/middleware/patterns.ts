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
  confirm?(match: string): boolean;
};

function passesLuhn(card: string): boolean {
  const digits = [...card.replace(/\D/g, "")].reverse().map((digit, i) => Number(digit) * (1 + (i % 2)));
  return digits.reduce((sum, digit) => sum + (digit > 9 ? digit - 9 : digit), 0) % 10 === 0;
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
    maxLength: 24,
    confirm: passesLuhn,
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
