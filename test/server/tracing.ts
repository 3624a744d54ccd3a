import { trace } from "@opentelemetry/api";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  type ReadableSpan,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { onTestFinished } from "vitest";

/** Registers OpenTelemetry's SDK until the test ends. Gives the spans that it has received, in order of ending. */
export function registerSdk(): () => ReadableSpan[] {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
  onTestFinished(() => trace.disable());
  return () => exporter.getFinishedSpans();
}

/** The spans under `parent`, each as its name and then its children. */
export function outline(spans: ReadableSpan[], parent?: string): unknown[] {
  const children = spans.filter(({ parentSpanContext }) => parentSpanContext?.spanId === parent);
  return children.map((span) => [span.name, ...outline(spans, span.spanContext().spanId)]);
}
