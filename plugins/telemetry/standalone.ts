import { setTimeout as sleep } from "node:timers/promises";
import { resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ParentBasedSampler,
  type SpanExporter,
  TraceIdRatioBasedSampler,
} from "@opentelemetry/sdk-trace-base";
import type { Env } from "../../config/interpolate.js";
import { onSdkWarning } from "./diagnostics.js";
import { otlpExporter } from "./exporter.js";
import { sdkTracer } from "./sdk-tracer.js";
import { MAX_DELAY, readSettings, type Settings } from "./settings.js";
import type { Host, Tracer } from "./tracer.js";

/** Spans sent by OTLP/HTTP, through a provider that belongs to one app and is never registered globally. */
export async function standaloneTracer(env: Env, log: Host["log"]): Promise<Tracer | undefined> {
  const warn = (message: string) => log.warn(message);
  let settings: Settings;
  try {
    settings = readSettings(env, warn);
  } catch (error) {
    // The variables are often set for a whole machine, and a fault in them should not stop the work.
    warn(`tracing is off: ${(error as Error).message}`);
    return undefined;
  }
  const exporter = await otlpExporter(settings, warn);
  // The SDK reports dropped spans only when a later one fits in its queue, so the last ones are counted here.
  let unsent = 0;
  const counting: SpanExporter = {
    ...exporter,
    export(spans, done) {
      unsent -= spans.length;
      exporter.export(spans, done);
    },
  };
  const batches = new BatchSpanProcessor(counting, {
    scheduledDelayMillis: settings.delay,
    maxExportBatchSize: Math.min(settings.batchSize, settings.queueSize),
    maxQueueSize: settings.queueSize,
    // The exporter keeps the timeout.
    exportTimeoutMillis: MAX_DELAY,
  });
  const counter = { onStart() {}, onEnd: () => void unsent++, async forceFlush() {}, async shutdown() {} };
  const root = new TraceIdRatioBasedSampler(settings.ratio);
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes(settings.resource),
    sampler: settings.followsParent ? new ParentBasedSampler({ root }) : root,
    // The SDK would cut content in the middle of its JSON.
    spanLimits: { attributeValueLengthLimit: Number.POSITIVE_INFINITY },
    spanProcessors: [counter, batches],
  });
  const stopWarnings = onSdkWarning(warn);

  return {
    ...sdkTracer(provider),
    async close() {
      // The exporter's timeout counts only silence, so a collector that answers drop by drop could hold it for ever.
      const limit = sleep(Math.min(settings.timeout + 1000, MAX_DELAY), undefined, { ref: false });
      await Promise.race([provider.shutdown(), limit]).finally(stopWarnings);
      if (unsent > 0) warn(`${unsent} spans were dropped in all (OTEL_BSP_MAX_QUEUE_SIZE)`);
    },
  };
}
