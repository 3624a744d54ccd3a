/** The gravest first. */
export const WARNINGS = {
  safety: /\b(sparks?|smoke|caught fire|injur\w+|electric shock)\b/i,
  fraud: /\b(fraud\w*|stolen|hacked|scam\w*|compromised)\b/i,
  dispute: /\b(chargeback|lawyer|solicitor|ombudsman|legal action)\b/i,
  "time-critical": /\b(urgent\w*|immediately|emergency|asap)\b/i,
};

/** Why a ticket should be read first, or null. */
export default (text: string): string | null =>
  Object.entries(WARNINGS).find(([, pattern]) => pattern.test(text))?.[0] ?? null;
