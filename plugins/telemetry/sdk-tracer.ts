import { context, ROOT_CONTEXT, SpanKind, SpanStatusCode, type TracerProvider, trace } from "@opentelemetry/api";
import { type Ending, SCOPE, type Tracer } from "./tracer.js";

/** Spans for an SDK's provider, which samples and exports them: by default, the one that the program has registered. */
export function sdkTracer(provider: TracerProvider = trace.getTracerProvider()): Tracer {
  const tracer = provider.getTracer(SCOPE);
  return {
    start({ name, kind, start, attributes }, parent) {
      // A run that is given no parent continues the span that is active where it was started.
      const within = parent
        ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: kind === "SERVER" })
        : context.active();
      const span = tracer.startSpan(name, { kind: SpanKind[kind], startTime: start, attributes }, within);
      const end = ({ end: time, attributes: more, failure }: Ending) => {
        span.setAttributes(more);
        if (failure) span.setStatus({ code: SpanStatusCode.ERROR, message: failure });
        span.end(time);
      };
      return { context: span.spanContext(), end: span.isRecording() ? end : undefined };
    },
  };
}
