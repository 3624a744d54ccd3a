// A model that is told to end with "The answer is N" often keeps the quotes, or puts the sentence in italics.

const CLOSERS: Record<string, string> = { '"': '"', "“": "”", "*": "*", "`": "`", "(": ")" };
/** An opening mark, and the few words that may come before an announcement, as in `"So the answer is`. */
const OPENING = /(?<![\w*`.!?])["“*`(](?=(?:[A-Za-z]+,? ){0,2}$)/;
const LOOK_BACK = 40;

/** If a mark opens the sentence that announces an answer at `start`, cuts `rest` where that mark closes. */
export function upToClosingMark(text: string, start: number, rest: string): string {
  const open = OPENING.exec(text.slice(Math.max(0, start - LOOK_BACK), start))?.[0];
  if (!open) return rest;
  for (let i = 0, depth = 1; i < rest.length; i++) {
    // A closing mark touches the text before it, and ends a word.
    const closes = rest[i] === CLOSERS[open] && /\S/.test(rest[i - 1] ?? "") && !/\w/.test(rest[i + 1] ?? "");
    if (closes && --depth === 0) return rest.slice(0, i);
    if (!closes && rest[i] === open && (open === "(" || !/\w/.test(rest[i - 1] ?? ""))) depth++;
  }
  return rest;
}
