// An ExportTraceServiceRequest in OTLP's two encodings. The field numbers are those of opentelemetry-proto v1.
import { type Attributes, type Ending, type Opening, SCOPE } from "./tracer.js";

export type Finished = Opening & Ending & { traceId: string; spanId: string; parentSpanId?: string };

const KINDS = { INTERNAL: 1, SERVER: 2, CLIENT: 3 };
const STATUS_ERROR = 2;

type Value = NonNullable<Attributes[string]>;

export function toJson(resource: Attributes, spans: Finished[]): Buffer {
  const anyValue = (value: Value) => {
    if (typeof value !== "number") return typeof value === "string" ? { stringValue: value } : { boolValue: value };
    return isCount(value) ? { intValue: value } : { doubleValue: value };
  };
  const list = (all: Attributes) => present(all).map(([key, value]) => ({ key, value: anyValue(value) }));
  const span = ({ traceId, spanId, parentSpanId, name, kind, start, end, attributes, failure }: Finished) => ({
    ...{ traceId, spanId, parentSpanId, name },
    kind: KINDS[kind],
    startTimeUnixNano: String(nanoseconds(start)),
    endTimeUnixNano: String(nanoseconds(end)),
    attributes: list(attributes),
    status: failure ? { message: failure, code: STATUS_ERROR } : undefined,
  });
  const scopeSpans = [{ scope: { name: SCOPE }, spans: spans.map(span) }];
  return Buffer.from(JSON.stringify({ resourceSpans: [{ resource: { attributes: list(resource) }, scopeSpans }] }));
}

export function toProtobuf(resource: Attributes, spans: Finished[]): Buffer {
  const anyValue = (value: Value) => {
    if (typeof value !== "number") return typeof value === "string" ? text(1, value) : integer(2, Number(value));
    return isCount(value) ? integer(3, value) : fixed(4, (bytes) => bytes.writeDoubleLE(value, 1));
  };
  const list = (field: number, all: Attributes) =>
    present(all).map(([key, value]) => nested(field, [text(1, key), nested(2, [anyValue(value)])]));
  const id = (field: number, hex: string) => nested(field, [Buffer.from(hex, "hex")]);
  const time = (field: number, ms: number) => fixed(field, (bytes) => bytes.writeBigUInt64LE(nanoseconds(ms), 1));
  const span = ({ traceId, spanId, parentSpanId, name, kind, start, end, attributes, failure }: Finished) =>
    nested(2, [
      ...[id(1, traceId), id(2, spanId), ...(parentSpanId ? [id(4, parentSpanId)] : [])],
      ...[text(5, name), integer(6, KINDS[kind]), time(7, start), time(8, end)],
      ...list(9, attributes),
      ...(failure ? [nested(15, [text(2, failure), integer(3, STATUS_ERROR)])] : []),
    ]);
  return nested(1, [nested(1, list(1, resource)), nested(2, [nested(1, [text(1, SCOPE)]), ...spans.map(span)])]);
}

function present(attributes: Attributes): [string, Value][] {
  return Object.entries(attributes).filter((entry): entry is [string, Value] => entry[1] !== undefined);
}

function isCount(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0;
}

function nanoseconds(ms: number): bigint {
  return BigInt(Math.round(ms * 1000)) * 1000n;
}

// Protobuf's wire types. A tag is `field << 3 | type`, which is one byte for the fields used here.

function integer(field: number, value: number): Buffer {
  return Buffer.from([field << 3, ...varint(value)]);
}

function fixed(field: number, write: (bytes: Buffer) => void): Buffer {
  const bytes = Buffer.alloc(9, (field << 3) | 1);
  write(bytes);
  return bytes;
}

function nested(field: number, parts: Buffer[]): Buffer {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([Buffer.from([(field << 3) | 2, ...varint(length)]), ...parts]);
}

function text(field: number, value: string): Buffer {
  return nested(field, [Buffer.from(value)]);
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) | 128, ...varint(Math.floor(value / 128))];
}
