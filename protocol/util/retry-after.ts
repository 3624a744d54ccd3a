/** Returns the `Retry-After` header in milliseconds. The header holds seconds or a date. */
export function readRetryAfter(headers: Record<string, string>): number | undefined {
  const value = headers["retry-after"] ?? "";
  const waits = [Number(headers["retry-after-ms"] || Number.NaN), Number(value || Number.NaN) * 1000];
  const wait = [...waits, Date.parse(value) - Date.now()].find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(0, wait);
}
