import type { Log, LogLevel } from "./context.js";

export const LOG_LEVELS = ["trace", "debug", "info", "warn", "error"] as const;

/** A `ctx.log` of plain functions, which can be taken off it. */
export function logOf(write: (level: LogLevel, args: Parameters<Log[LogLevel]>) => void): Log {
  const writer =
    (level: LogLevel): Log[LogLevel] =>
    (...args) =>
      write(level, args);
  return Object.fromEntries(LOG_LEVELS.map((level) => [level, writer(level)])) as Log;
}
