const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.]*(?:e[+-]?\d+)?/gi;

const significantDigits = (text: string): string => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/** Reads JSON that a person typed. It refuses a number that would reach the agent with other digits. */
export function parseJson(text: string): unknown {
  const value = JSON.parse(text);
  for (const [token] of text.matchAll(STRING_OR_NUMBER)) {
    if (token.startsWith('"') || significantDigits(token) === significantDigits(String(Number(token)))) continue;
    throw new Error(`${token} has more digits than a number can keep. Put it in quotes to send it as text.`);
  }
  return value;
}

/** Shows the fields of the object that a JSON Schema asks for. */
export function placeholderFor(schema: Record<string, unknown> | undefined): string | undefined {
  const fields = Object.keys(schema?.properties ?? {}).map((key) => `${JSON.stringify(key)}: …`);
  return fields.length > 0 ? `{ ${fields.join(", ")} }` : undefined;
}
