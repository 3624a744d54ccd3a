import { randomBytes } from "node:crypto";

/** What follows the time in an id. Only the digits marked `x` are wholly random. */
const TAIL = "xxx-yxxx-xxxxxxxxxxxx";
const BATCH = 256;
const [DASH, VARIANTS] = ["-".charCodeAt(0), Buffer.from("89ab")];

/** Writing an id costs a tenth of a short run, so its time is written once a millisecond and its tail in batches. */
let [time, head] = [0, ""];
let [tails, used] = ["", 0];

/**
 * A UUID of version 7: the time, then 74 random bits. The records of recent runs then lie together in a store's indexes,
 * so a commit rewrites few pages.
 */
export function newRunId(): string {
  const current = Date.now();
  if (current !== time) {
    const digits = current.toString(16).padStart(12, "0");
    [time, head] = [current, `${digits.slice(0, 8)}-${digits.slice(8)}-7`];
  }
  if (used === tails.length) [tails, used] = [randomTails(), 0];
  used += TAIL.length;
  return head + tails.slice(used - TAIL.length, used);
}

function randomTails(): string {
  const random = randomBytes((BATCH * TAIL.length) / 2);
  const text = Buffer.from(random.toString("hex"), "latin1");
  for (let at = 0; at < text.length; at += TAIL.length) {
    text[at + 3] = text[at + 8] = DASH;
    text[at + 4] = VARIANTS[(random[(at + 4) >> 1] as number) >> 6] as number;
  }
  return text.toString("latin1");
}
