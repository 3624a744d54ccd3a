/** Something to hide. `maxLength` and `alphabet` tell a stream how much text may yet become part of a match. */
export type Rule = {
  pattern: RegExp;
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

/** A match that does not go on from a word. An escape, as in JSON text or a URL, ends in a letter but is no word. */
function apart({ source }: RegExp, word: RegExp): RegExp {
  return new RegExp(String.raw`(?:(?<!${word.source})|(?<=\\[nrt]|%[\dA-F]{2}))(?:${source})`, "g");
}

const PEM_END = "-----END [A-Z ]{1,40}-----";
/** To its last line, or if it was cut short, as far as its lines of base64 go. */
const PRIVATE_KEY = String.raw`-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^]{0,10000}?${PEM_END}|(?:(?:\s|\\[nr]){1,12}[A-Za-z\d+/=]{16,100}){1,80})`;

function either(first: string, { source }: RegExp): RegExp {
  return new RegExp(`${first}|${source}`, "g");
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
    pattern: either(
      PRIVATE_KEY,
      apart(
        /(?:sk-|[sr]k_(?:live|test)_|gh[opsur]_|github_pat_|xox[abprs]-|AIza)[\w-]{20,500}|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,500}\.[\w-]{8,4000}\.[\w-]{8,1400}/,
        /[\w-]/,
      ),
    ),
    alphabet: /[\w.-]/,
    unfinished: new RegExp(`-----BEGIN (?![^]*${PEM_END})`),
    maxLength: 10_200,
    replace: "[secret]",
  },
} satisfies Record<string, Rule>;
