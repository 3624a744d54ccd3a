import { DiagLogLevel, diag } from "@opentelemetry/api";
import { isRegistered } from "./registered.js";

type Listener = (message: string) => void;

const listeners = new Set<Listener>();

/**
 * The SDK reports rejected and dropped spans only to one logger for the whole process. This passes those reports on,
 * unless the program has set that logger itself. Gives the function that stops it.
 */
export function onSdkWarning(listener: Listener): () => void {
  if (listeners.size === 0) {
    if (isRegistered("diag")) return () => {};
    const warn = (...parts: unknown[]) => {
      for (const each of listeners) each(`OpenTelemetry: ${parts.join(" ")}`);
    };
    const ignore = () => {};
    diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  }
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) diag.disable();
  };
}
