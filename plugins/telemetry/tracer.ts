import type { Call } from "../../protocol/call/call.js";
import type { Json } from "../../protocol/json.js";
import type { Dispose, Log } from "../../protocol/plugin/context.js";

export const SCOPE = "conclave-agents";

export type PluginFacts = {
  kind: string;
  use: string;
  state: string;
  isolation: string;
  group?: string;
  config: unknown;
};

/** What tracing needs of an app. */
export interface Host {
  readonly log: Pick<Log, "warn">;
  observe(observer: (call: Call, payload: Json) => void): Dispose;
  plugin(name: string): PluginFacts | undefined;
}

export type Attributes = Record<string, string | number | boolean | undefined>;
export type SpanContext = { traceId: string; spanId: string; traceFlags: number };

/** Times are milliseconds since the epoch. */
export type Opening = { name: string; kind: "INTERNAL" | "SERVER" | "CLIENT"; start: number; attributes: Attributes };
export type Ending = { end: number; attributes: Attributes; failure?: string };

export interface Span {
  context: SpanContext;
  /** Absent if the span is not sampled. */
  end?(ending: Ending): void;
}

/** Where spans go: to the program's own SDK, or straight to a collector. */
export interface Tracer {
  start(opening: Opening, parent: SpanContext | undefined): Span;
  close?(): Promise<void>;
}

/** Reads a W3C `traceparent`. One that is malformed starts a new trace, as that standard says. */
export function parseTraceparent(text = ""): SpanContext | undefined {
  const [, traceId, spanId, flags] = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/.exec(text) ?? [];
  return traceId && spanId ? { traceId, spanId, traceFlags: Number(`0x${flags}`) & 1 } : undefined;
}

export function formatTraceparent({ traceId, spanId, traceFlags }: SpanContext): string {
  return `00-${traceId}-${spanId}-0${traceFlags & 1}`;
}
