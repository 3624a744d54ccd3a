import { type DestinationStream, destination, type Logger, pino, stdTimeFunctions } from "pino";
import type { LogLevel } from "../config/schema.js";
import type { Secrets } from "../config/secrets.js";

export type { DestinationStream, Logger };

/** JSON lines, on stderr by default, with every known secret taken out on the way. */
export function createLog(level: LogLevel, secrets: Secrets, to?: DestinationStream): Logger {
  const stream = to ?? destination({ fd: 2, sync: true });
  return pino(
    {
      level,
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => stream.write(secrets.redact(line)) },
  );
}
