/** Something to hide. `maxLength` and `alphabet` tell a stream how much text may yet become part of a match. */
export type Rule = {
  pattern: RegExp;
  replace: string;
  maxLength: number;
  /** Every character that a match, or what the pattern looks ahead at, can hold. Absent means any. */
  alphabet?: RegExp;
  confirm?(match: string): boolean;
};

function passesLuhn(card: string): boolean {
  const digits = [...card.replace(/\D/g, "")].reverse().map((digit, i) => Number(digit) * (1 + (i % 2)));
  return digits.reduce((sum, digit) => sum + (digit > 9 ? digit - 9 : digit), 0) % 10 === 0;
}

// Every repeat is bounded, so a search takes linear time whatever the text.
export const NAMED_RULES = {
  email: {
    pattern: /[\p{sc=Latin}\w.%+-]{1,64}@(?:[\p{sc=Latin}\d-]{1,63}\.){1,8}\p{sc=Latin}{2,24}/gu,
    alphabet: /[\p{sc=Latin}\w.%+@-]/u,
    maxLength: 610,
    replace: "[email]",
  },
  phone: {
    pattern: /(?<![\w+])(?:\+[1-9](?:[ ().-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4})(?!\d)/g,
    alphabet: /[\d ().+-]/,
    maxLength: 48,
    replace: "[phone]",
  },
  card: {
    pattern: /(?<!\d|\d\.)[2-6]\d{3}(?:\d{9,15}|(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5})(?!\d)/g,
    alphabet: /[\d -]/,
    maxLength: 24,
    confirm: passesLuhn,
    replace: "[card]",
  },
  iban: {
    pattern: /\b[A-Z]{2}\d{2}(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?\b/g,
    alphabet: /[A-Z\d ]/,
    maxLength: 48,
    replace: "[iban]",
  },
  secret: {
    pattern:
      /(?<![\w-])(?:(?:sk-|[sr]k_live_|gh[opsur]_|github_pat_|xox[abprs]-|AIza)[\w-]{20,500}|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,500}\.[\w-]{8,4000}\.[\w-]{8,1400})/g,
    alphabet: /[\w.-]/,
    maxLength: 6000,
    replace: "[secret]",
  },
} satisfies Record<string, Rule>;
