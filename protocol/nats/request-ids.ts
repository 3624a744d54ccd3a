// A request's id may be any text. Those that Conclave makes are shaped so that V8 never interns them, which for a string
// that is used once took a tenth of a call's CPU time. It interns a `Map`'s keys, and the short strings of parsed JSON.

const [CLIENT_DIGITS, COUNT_DIGITS] = [3, 12];
const [DASH, ZERO] = [45, 48];

/** What stands for a request's id in a `Map`. */
export type RequestKey = number | string;

/** Gives a new id for each request of one client, such as `002-000000000017`. */
export function requestIds(client: number): () => string {
  const prefix = String(client).padStart(CLIENT_DIGITS, "0");
  let count = 0;
  // `JSON.stringify` is slow on a sum of strings, so the pieces are joined.
  return () => [prefix, String(++count).padStart(COUNT_DIGITS, "0")].join("-");
}

export function clientOf(id: string): number {
  return Number.parseInt(id, 10);
}

/** The digits of an id of Conclave's as a number, and any other id as it is. Two ids never have the same key. */
export function keyOf(id: string): RequestKey {
  if (id.length !== CLIENT_DIGITS + 1 + COUNT_DIGITS || id.charCodeAt(CLIENT_DIGITS) !== DASH) return id;
  let key = 0;
  for (let i = 0; i < id.length; i++) {
    if (i === CLIENT_DIGITS) continue;
    const digit = id.charCodeAt(i) - ZERO;
    if (digit < 0 || digit > 9) return id;
    key = key * 10 + digit;
  }
  return key;
}
