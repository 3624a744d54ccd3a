// As much of RFC 1035 as it takes to answer one question with one address.
const HEADER = 12;
const TYPE_A = 1;
/** An authoritative response, with recursion desired and available. */
const RESPONSE = 0x8580;
const NO_SUCH_NAME = 3;

/** `addressOf` gives a name's IPv4 address, or nothing if there is no such name. A malformed query gets no reply. */
export function answer(query: Buffer, addressOf: (name: string) => string | undefined): Buffer | undefined {
  const labels: string[] = [];
  let at = HEADER;
  for (let length = query[at]; length; length = query[at]) {
    labels.push(query.toString("latin1", at + 1, at + 1 + length));
    at += 1 + length;
  }
  const end = at + 5;
  const name = labels.join(".").toLowerCase();
  if (end > query.length || !/^[\w.-]{1,253}$/.test(name)) return undefined;
  const address = addressOf(name);
  // The record points back to the question's name, is of type A and class IN, and lasts for 60 seconds.
  const isAnswered = address && query.readUInt16BE(at + 1) === TYPE_A;
  const record = isAnswered
    ? [0xc0, HEADER, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4, ...address.split(".").map(Number)]
    : [];
  const reply = Buffer.concat([query.subarray(0, end), Buffer.from(record)]).fill(0, 2, HEADER);
  reply.writeUInt16BE(RESPONSE | (address ? 0 : NO_SUCH_NAME), 2);
  reply.writeUInt16BE(1, 4);
  reply.writeUInt16BE(isAnswered ? 1 : 0, 6);
  return reply;
}
