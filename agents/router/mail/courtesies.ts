const HELLO =
  /^(?:hi|hiya|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|to whom it may concern|hallo|guten (?:tag|morgen)|sehr geehrter?|liebe[rs]?|bonjour|bonsoir|hola|buen[oa]s (?:días|tardes)|estimad[oa]s?|olá|prezad[oa]s?|buongiorno|gentile|ciao|beste|здравствуйте|добрый день|[您你]好|尊敬的\p{L}{0,6}|नमस्ते|مرحبا)(?!\p{L})/iu;
const ADDRESSEE =
  /^(?:there|all|everyone|folks|guys|team|support|customer|service|care|help|desk|sirs?|madam|or|and|und|zusammen|equipo|again)$/i;
const WELL_WISH =
  /^(?:i )?(?:hope|trust) (?:you|this|all)\b[^.!?]{0,40}\b(?:well|good|great)\b[^.!?,]{0,12}(?:[.!]\s*|$)/i;
const GOODBYE =
  /^(?:(?:with )?(?:(?:very )?best|kind(?:est)?|warm(?:est)?|many) (?:regards|wishes|thanks)|(?:thanks?(?: you)?|thx)(?: (?:so|very) much| a lot| again| in advance)?(?: for (?:your|the|any) \w+| (?:and|&) (?:\w+ )?regards)?|regards|rgds|br|best|all the best|cheers|warmly|respectfully|take care|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|yours|(?:mit )?(?:freundlichen?|viele|beste|liebe) grü(?:ß|ss)en?|(?:vielen )?danke?|(?:bien )?cordialement|merci|(?:un )?saludos?(?: cordiales)?|atentamente|(?:muchas )?gracias|atenciosamente|obrigad[oa]|(?:cordiali|distinti) saluti|grazie|met vriendelijke groet(?:en)?|с уважением|спасибо|谢谢|此致|祝好|धन्यवाद|شكرا)(?:[,.!，。！]+ ?(?<name>[\p{L}. ]{0,30}))?$/iu;
const FOOTER =
  /^(?:--$|[-_=*—]{4,}$|sent (?:from|with|via) (?:my |yahoo|mail|outlook|proton|gmail)|get outlook for|von meinem .* gesendet|envoyé de mon|enviado desde mi|发自我的|\W*(?:confidential(?:ity)?(?: notice| note)?|disclaimer|(?:legal|important) notice)(?: ?[:*]|$)|please consider the environment)/i;
const ABOUT_THIS_MAIL =
  /\b(?:this|these) (?:e-?mail|message|communication|transmission)|diese e-mail|ce (?:message|courriel)|este (?:mensaje|correo)|本邮件/i;
const LEGAL = /confiden[tc]|privileged|intended (?:solely|only|recipient|for the)|scanned for|vertraulich|保密/i;
const CONTACT =
  /\w@\w|www\.|https?:|\+\d[\d ().-]{7}|^(?:tel|phone|mobile|fax|[tmp])\b.{0,4}\d|\d{3}\)?[ .-]\d{3,4}[ .-]\d{4}/i;
const POSTSCRIPT = /^p\.? ?s\b/i;

/** Drops the greeting, and all from the sign-off, signature or disclaimer on. Lines must be trimmed. */
export function withoutCourtesies(lines: string[]): string {
  const body = withoutOpening(lines);
  const end = body.findIndex((_, i) => i > 0 && opensFooter(body, i));
  const kept = end < 0 ? body : [...body.slice(0, end), ...body.slice(end).filter((line) => POSTSCRIPT.test(line))];
  const paragraphs = kept
    .join("\n")
    .trim()
    .split(/\n{2,}/);
  while (paragraphs.length > 1 && isSignature(paragraphs.at(-1) as string)) paragraphs.pop();
  return paragraphs.join("\n");
}

function withoutOpening(lines: string[]): string[] {
  for (const [i, line] of lines.entries()) {
    const rest = withoutGreeting(line).replace(WELL_WISH, "");
    if (/[\p{L}\p{N}]/u.test(rest)) return [rest, ...lines.slice(i + 1)];
  }
  return [];
}

/** "Hi team, my card is lost" loses two words, and "Hi my card is lost, sorry" none. */
export function withoutGreeting(line: string): string {
  const hello = HELLO.exec(line)?.[0];
  if (!hello) return line;
  const rest = line.slice(hello.length);
  const [greeted, names = ""] = /^([^,!:，！：]{0,50})(?:[,!:，！：]+\s*|$)/.exec(rest) ?? [];
  const words = names.split(/[\s/.]+/).filter(Boolean);
  const isAddressed = words.length <= 5 && words.every((word) => ADDRESSEE.test(word) || /^\p{Lu}\p{Ll}/u.test(word));
  return greeted !== undefined && isAddressed ? rest.slice(greeted.length) : line;
}

function opensFooter(lines: string[], i: number): boolean {
  const line = lines[i] as string;
  const next = lines.slice(i + 1, i + 4).find(Boolean) ?? "";
  if (isDisclaimer(line, next)) return true;
  const goodbye = GOODBYE.exec(line);
  if (goodbye) return !/^\p{Ll}+ /u.test(goodbye.groups?.name ?? "") && !goesOn(next);
  return FOOTER.test(line) && (line === "--" || /\p{L}/u.test(line) || !goesOn(next));
}

/** A disclaimer is often wrapped, so its second line is read too. */
function isDisclaimer(line: string, next = ""): boolean {
  return ABOUT_THIS_MAIL.test(line) && LEGAL.test(`${line} ${next}`);
}

/** Whether a line after a "Thanks" or a rule is more of the message. */
function goesOn(line: string): boolean {
  return isSentence(line) && !isDisclaimer(line) && !FOOTER.test(line) && !POSTSCRIPT.test(line);
}

function isSentence(line: string): boolean {
  return /[?？。]/.test(line) || (line.match(/(?:^| )\p{Ll}+(?=[ ,.!]|$)/gu)?.length ?? 0) >= 3;
}

/** A signature with no sign-off is a few short lines, one of which says how to reach the writer. */
function isSignature(paragraph: string): boolean {
  const lines = paragraph.split("\n");
  return lines.length <= 8 && !lines.some(isSentence) && lines.some((line) => CONTACT.test(line));
}
