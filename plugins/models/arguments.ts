const UNQUOTED = /"arguments"\s*:\s*(?=[{[])/g;
const ESCAPE_QUOTE_OR_BRACKET = /\\.|["{}[\]]/g;

/**
 * Turns each `"arguments": {...}` of a JSON text into the string that the format prescribes. It works on the text,
 * since parsing would round a long number before the check that refuses it.
 */
export function quoteArguments(json: string): string {
  let quoted = "";
  let copied = 0;
  for (const match of json.matchAll(UNQUOTED)) {
    if (match.index < copied) continue;
    const start = match.index + match[0].length;
    const end = endOfValue(json, start);
    quoted += json.slice(copied, start) + JSON.stringify(json.slice(start, end));
    copied = end;
  }
  return quoted + json.slice(copied);
}

function endOfValue(json: string, start: number): number {
  let depth = 0;
  let isInString = false;
  for (const { 0: token, index } of json.slice(start).matchAll(ESCAPE_QUOTE_OR_BRACKET)) {
    if (token === '"') isInString = !isInString;
    else if (isInString) continue;
    else if (token === "{" || token === "[") depth++;
    else if (--depth === 0) return start + index + 1;
  }
  return json.length;
}

/** Some servers encode a call's arguments twice, which gives a JSON string that holds the JSON object. */
export function decodeOnce(args: string): string {
  if (!/^\s*"(\s|\\[nrt])*\{/.test(args)) return args;
  try {
    return JSON.parse(args) as string;
  } catch {
    return args;
  }
}
