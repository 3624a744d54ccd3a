import { randomUUID } from "node:crypto";

/** Writing out the time costs more than the rest of an id, so it is done once a millisecond. */
let latest = { time: 0, prefix: "" };

/**
 * A UUID of version 7: the time, then 74 random bits. The records of recent runs then lie together in a store's indexes,
 * so a commit rewrites few pages.
 */
export function newRunId(): string {
  const time = Date.now();
  if (time !== latest.time) {
    const digits = time.toString(16).padStart(12, "0");
    latest = { time, prefix: `${digits.slice(0, 8)}-${digits.slice(8)}-7` };
  }
  // Node builds a UUID from pieces, which take ten times the memory of its text until something joins them.
  return (latest.prefix + randomUUID().slice(15)).toLowerCase();
}
