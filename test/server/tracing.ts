import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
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

/** An OTLP endpoint that answers with these statuses or bodies in turn, and then with 200. */
export async function collector(...answers: (number | object)[]) {
  const posts: { url?: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const server = createServer(async (request, response) => {
    posts.push({ url: request.url, headers: request.headers, body: await buffer(request) });
    const answer = answers.shift() ?? 200;
    if (typeof answer === "number") response.writeHead(answer).end();
    else response.end(JSON.stringify(answer));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  const spans = () => posts.flatMap(({ body }) => JSON.parse(String(body)).resourceSpans[0].scopeSpans[0].spans);
  return { server, posts, spans, env };
}
