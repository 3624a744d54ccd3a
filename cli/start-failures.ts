import type { Result } from "../index.js";
import { logDestination } from "./print.js";

/** A log for one run. It holds back plugins' failures to load or start, since the run's Result may tell of them. */
export function withoutRepeatedFailures() {
  const log = logDestination();
  const held: { line: string; message: string }[] = [];
  return {
    write(line: string): void {
      const { isStartFailure, msg: message } = JSON.parse(line);
      if (isStartFailure) held.push({ line, message });
      else log.write(line);
    },
    /** Logs those that this Result does not tell of. */
    flush(result?: Result): void {
      const told = result && !result.ok ? result.error.message : "";
      for (const { line, message } of held.splice(0)) if (!told.includes(message)) log.write(line);
    },
  };
}
