import type { Env } from "../../config/interpolate.js";
import { isRegistered } from "./registered.js";
import type { Host } from "./tracer.js";

/**
 * Makes a span of every call, if the program has a tracer provider or the standard variables ask for OTLP. Otherwise it
 * loads nothing and observes nothing. Gives the function that stops it and sends what is left.
 */
export async function startTracing(host: Host, env: Env): Promise<(() => Promise<void>) | undefined> {
  if (env.OTEL_SDK_DISABLED?.toLowerCase() === "true") return undefined;
  const hasProvider = isRegistered("trace");
  const wantsOtlp = env.OTEL_TRACES_EXPORTER
    ? /\botlp\b/i.test(env.OTEL_TRACES_EXPORTER)
    : env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT;
  if (!hasProvider && !wantsOtlp) return undefined;

  const tracer = hasProvider
    ? (await import("./sdk-tracer.js")).sdkTracer()
    : await (await import("./standalone.js")).standaloneTracer(env, host.log);
  if (!tracer) return undefined;
  const withContent = env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT?.toLowerCase() === "true";
  const stop = host.observe((await import("./spans.js")).spanObserver(host, tracer, withContent));
  return async () => {
    stop();
    await tracer.close?.();
  };
}
