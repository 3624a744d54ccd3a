/** A desk gets what the router got: the text, or a whole row of tickets.csv. */
export type Ticket = string | { text: string };

export function textOf(ticket: Ticket): string {
  return typeof ticket === "string" ? ticket : ticket.text;
}

/** Finds A-1042, also when it is typed as a1042 or #1042. */
export function orderNumber(ticket: Ticket): string | undefined {
  const digits = /(?:\bA[- ]?|#|\border |^\s*)(\d{4})\b/i.exec(textOf(ticket))?.[1];
  return digits && `A-${digits}`;
}
