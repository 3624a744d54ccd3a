// The SDK drops a message that it cannot read, and the request that it answered would wait until its timeout.
import { deserializeMessage, type JSONRPCMessage } from "@modelcontextprotocol/client";

/** The code of the stand-in errors below. It lies outside the range that JSON-RPC reserves. */
export const UNREADABLE = -39700;

/**
 * An error to take the place of a reply that cannot be read. Gives undefined for a sound message, and for text that is
 * no reply, such as a log line. With `mayContinue`, the rest of an unclosed object may be on the next line.
 */
export function standInFor(text: string, mayContinue = false): JSONRPCMessage | undefined {
  try {
    return void deserializeMessage(text);
  } catch (error) {
    const { keys, id, isClosed } = outline(text);
    const isReply = keys.has("jsonrpc") && !keys.has("method");
    if (!isReply || id === undefined || (mayContinue && !isClosed)) return undefined;
    const message = error instanceof SyntaxError ? `not valid JSON (${error.message})` : "not a JSON-RPC response";
    return { jsonrpc: "2.0", id, error: { code: UNREADABLE, message: `the reply is ${message}` } };
  }
}

/** The outermost keys of an object that need not be valid JSON, and its id. */
function outline(text: string): { keys: Set<string>; id?: number; isClosed: boolean } {
  const keys = new Set<string>();
  let id: number | undefined;
  let depth = 0;
  let stringStart: number | undefined;
  if (!/^\s*\{/.test(text)) return { keys, isClosed: false };
  for (const { 0: token, index } of text.matchAll(/\\.|["{}]/g)) {
    if (stringStart === undefined) {
      if (token === '"') stringStart = index + 1;
      else if (token === "{") depth++;
      else if (token === "}") depth--;
    } else if (token === '"') {
      const afterKey = depth === 1 && /^\s*:\s*(\d+)?/.exec(text.slice(index + 1, index + 40));
      const key = text.slice(stringStart, index);
      if (afterKey) keys.add(key);
      if (afterKey && key === "id" && afterKey[1]) id = Number(afterKey[1]);
      stringStart = undefined;
    }
  }
  return { keys, id, isClosed: depth === 0 };
}
