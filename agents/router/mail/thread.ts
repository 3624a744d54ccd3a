/** A message's own lines, and the earlier message that it quotes or forwards. */
export type Thread = { own: string[]; earlier: string[]; isForward: boolean };

const QUOTED = /^>/;
const FORWARD =
  /^(?:-{2,} ?|begin |anfang der |début du |inicio del )(?:forwarded (?:message|by)|weitergeleiteten? nachricht|message (?:transféré|réexpédié)|mensaje reenviado|mensagem encaminhada|messaggio inoltrato|doorgestuurd bericht|пересылаемое сообщение|转发的?邮件|転送メッセージ)/i;
const ORIGINAL =
  /^-{2,} ?(?:original message|reply message|ursprüngliche nachricht|message d'origine|mensaje original|mensagem original|messaggio originale|oorspronkelijk bericht|исходное сообщение|原始邮件|元のメッセージ)|^\W*(?:please )?(?:type your )?reply above this line/i;
const WROTE =
  /(?:wrote|writes|schrieb.*|a écrit|escribió|escreveu|ha scritto|schreef.*|skrev.*|napisał.*|пишет|написал.*|写道|작성) ?[:：]$/i;
const DATE_OR_ADDRESS = /\d:\d\d|\b20\d\d\b|\d\/\d\d?\/\d|\w@\w/;
const OPENS_ATTRIBUTION = /^(?:On|Am|Le|El|Em|Il|Op|Den) .*\d/;
const FROM = /^\*?(?:from|von|de|da|van|från|fra|od|от|发件人|寄件者|差出人|보낸 사람) ?[:：]/i;
const SUBJECT =
  /^\*?(?:subject|betreff|objet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|тема|主题|主旨|件名|제목) ?[:：]\*?/i;
const SENT =
  /^\*?(?:sent|date|gesendet|datum|envoyé|enviad[oa](?: el| em)?|fecha|data|inviato|verzonden|skickat|отправлено|дата|发送时间|日期|送信日時) ?[:：]/i;
const RECIPIENT =
  /^\*?(?:to|b?cc|reply-to|an|à|para|a|aan|till|кому|收件人|宛先|importance|message-id|mime-version|content-[\w-]+) ?[:：]/i;
/** No line that a mail client adds is longer. */
const LONGEST = 250;

const isHeader = (line: string) => [FROM, SUBJECT, SENT, RECIPIENT].some((header) => header.test(line));

/** Takes the headers off the top of a message. "From: London" and "To: Paris" alone are not headers. */
export function splitHeaders(lines: string[]): { subject?: string; body: string[] } {
  const end = lines.findIndex((line) => line !== "" && !isHeader(line));
  const headers = end < 0 ? lines : lines.slice(0, end);
  const subject = headers.find((line) => SUBJECT.test(line))?.replace(SUBJECT, "");
  if (subject === undefined && !headers.some((line) => line.includes("@"))) return { body: lines };
  return { subject: subject?.trim(), body: lines.slice(headers.length) };
}

/** Lines must be trimmed. A reply may stand above a quotation, below it or between its parts. */
export function splitThread(lines: string[]): Thread {
  const thread: Thread = { own: [], earlier: [], isForward: false };
  for (let i = 0; i < lines.length; i++) {
    const line = lines[i] as string;
    const unquoted = line.replace(/^> ?/, "");
    const isForward = FORWARD.test(unquoted);
    if (line !== unquoted && !isForward) {
      thread.earlier.push(unquoted);
      continue;
    }
    const next = lines.slice(i + 1, i + 9).filter(Boolean);
    const attribution = attributionLength(line, lines[i + 1] ?? "", next);
    if (attribution > 0 && QUOTED.test(next[attribution - 1] ?? "")) i += attribution - 1;
    else if (attribution > 0 || isForward || ORIGINAL.test(line) || opensHeaders(line, next)) {
      const rest = lines.slice(i + (attribution || (FROM.test(line) ? 0 : 1)));
      return { own: thread.own, earlier: rest.map((each) => each.replace(/^> ?/, "")), isForward };
    } else thread.own.push(line);
  }
  return thread;
}

/** How many lines an "On Monday, Ann wrote:" takes here: none, one, or two if it was wrapped. */
function attributionLength(line: string, second: string, next: string[]): number {
  const isAttribution = (text: string, following = "") => {
    if (text.length > LONGEST || !/[:：]$/.test(text)) return false;
    const signs = [WROTE.test(text), DATE_OR_ADDRESS.test(text), QUOTED.test(following)];
    return signs.filter(Boolean).length >= 2;
  };
  if (isAttribution(line, next[0])) return 1;
  const isWrapped = OPENS_ATTRIBUTION.test(line) && second !== "" && !OPENS_ATTRIBUTION.test(second);
  return isWrapped && isAttribution(`${line} ${second}`, next[1]) ? 2 : 0;
}

function opensHeaders(line: string, next: string[]): boolean {
  if (!FROM.test(line)) return false;
  const headers = next.slice(0, 4);
  return headers.some((each) => SUBJECT.test(each) || (SENT.test(each) && /@|\d:\d\d/.test(line + each)));
}
