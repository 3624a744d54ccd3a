import type { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import type { SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { Settings } from "./settings.js";

type Options = NonNullable<ConstructorParameters<typeof OTLPTraceExporter>[0]>;

/** The official exporter for the chosen encoding. It warns once for each spell in which the collector fails. */
export async function otlpExporter(settings: Settings, warn: (message: string) => void): Promise<SpanExporter> {
  const { url, headers, timeout, compression, isJson } = settings;
  const { OTLPTraceExporter: Exporter } = isJson
    ? await import("@opentelemetry/exporter-trace-otlp-http")
    : await import("@opentelemetry/exporter-trace-otlp-proto");
  const exporter = new Exporter({
    url,
    headers,
    timeoutMillis: timeout,
    compression: compression as Options["compression"],
    // At shutdown the SDK sends every waiting batch at once. The size of its queue is the bound.
    concurrencyLimit: Number.POSITIVE_INFINITY,
  });
  let isFailing = false;
  return {
    export: (spans, done) =>
      exporter.export(spans, ({ error }) => {
        if (error && !isFailing) warn(`could not send spans to ${new URL(url).host}: ${reasonOf(error)}`);
        isFailing = error !== undefined;
        // A failure is dealt with here. Told of it, the SDK would log it again, and abandon its other last batches.
        done({ code: 0 });
      }),
    shutdown: () => exporter.shutdown(),
  };
}

function reasonOf({ code, message }: Error & { code?: number | string }): string {
  return typeof code === "number" ? `it answered ${code}` : message || String(code);
}
