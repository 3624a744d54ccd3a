import { type Ending, forward, type Order, oversized, report, WINDOW, type Wire } from "./wire.js";

/** Ends this thread, and tells the host why. */
export function quit(wire: Wire, ending: Ending): never {
  report(wire, { ending });
  process.exit(1);
}

/** Joins a guest that runs in this thread to the host. */
export function connect(wire: Wire, startGuest: (send: (line: string) => void) => (line: string) => void): void {
  const receive = startGuest((line) => {
    if (line.length > wire.maxFrame) quit(wire, oversized(wire.maxFrame));
    if (forward(wire, line)) return;
    for (let unread = Atomics.load(wire.unread, 0); unread > WINDOW; unread = Atomics.load(wire.unread, 0)) {
      Atomics.wait(wire.unread, 0, unread);
    }
  });
  wire.port.on("message", (order: Order) => {
    if (typeof order === "string") for (const line of order.split("\n")) receive(line);
  });
  report(wire, { started: true });
}
