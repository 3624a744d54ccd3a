import { randomBytes } from "node:crypto";
import type { Env } from "../../config/interpolate.js";
import { Exporter } from "./exporter.js";
import { readSettings, type Settings } from "./settings.js";
import type { Ending, Host, SpanContext, Tracer } from "./tracer.js";

/** Spans sent by OTLP/HTTP. OpenTelemetry's SDK and exporters would add half again to the installed size. */
export function standaloneTracer(env: Env, log: Host["log"]): Tracer | undefined {
  let settings: Settings;
  try {
    settings = readSettings(env);
  } catch (error) {
    // The variables are often set for a whole machine, and a fault in them should not stop the work.
    log.warn(`tracing is off: ${(error as Error).message}`);
    return undefined;
  }
  const exporter = new Exporter(settings, log);
  const isSampled = (traceId: string, parent: SpanContext | undefined) =>
    parent && settings.followsParent
      ? parent.traceFlags === 1
      : Number.parseInt(traceId.slice(-8), 16) < settings.ratio * 2 ** 32;

  return {
    start(opening, parent) {
      const traceId = parent?.traceId ?? randomBytes(16).toString("hex");
      const spanId = randomBytes(8).toString("hex");
      if (!isSampled(traceId, parent)) return { context: { traceId, spanId, traceFlags: 0 } };
      const end = (ending: Ending) => {
        const attributes = { ...opening.attributes, ...ending.attributes };
        exporter.add({ ...opening, ...ending, attributes, traceId, spanId, parentSpanId: parent?.spanId });
      };
      return { context: { traceId, spanId, traceFlags: 1 }, end };
    },
    close: () => exporter.close(),
  };
}
