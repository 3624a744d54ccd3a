import type { Env } from "../../config/interpolate.js";

/** The longest wait that a timer takes, some 24 days. It stands for "no limit". */
export const MAX_DELAY = 2 ** 31 - 1;

const SAMPLERS = ["always_on", "always_off", "traceidratio"];

/** What the standard variables say. Times are in milliseconds. */
export interface Settings {
  url: string;
  headers: Record<string, string>;
  isJson: boolean;
  compression: string;
  timeout: number;
  delay: number;
  batchSize: number;
  queueSize: number;
  resource: Record<string, string>;
  /** The share of traces to keep, and whether a parent's choice overrides it. */
  ratio: number;
  followsParent: boolean;
}

/**
 * Reads an app's variables, since the SDK would read only `process.env`. As the specification says, a bad value is
 * ignored with a warning. Throws if the endpoint cannot be spoken to at all.
 */
export function readSettings(env: Env, warn: (message: string) => void): Settings {
  const otlp = (key: string) =>
    env[`OTEL_EXPORTER_OTLP_TRACES_${key}`] ? `OTEL_EXPORTER_OTLP_TRACES_${key}` : `OTEL_EXPORTER_OTLP_${key}`;
  const read = <T>(name: string, standard: T, expected: string, parse: (text: string) => T | undefined): T => {
    const text = env[name]?.trim();
    const value = text ? parse(text) : standard;
    if (value === undefined) warn(`${name} is ignored: it must be ${expected}`);
    return value ?? standard;
  };
  const amount = (name: string, standard: number, least: number, most = MAX_DELAY) =>
    read(name, standard, `a number from ${least} to ${most}`, (text) =>
      Number(text) >= least && Number(text) <= most ? Number(text) : undefined,
    );
  const choice = (name: string, standard: string, choices: string[]) =>
    read(name, standard, `one of ${choices.join(", ")}`, (text) => choices.find((one) => one === text.toLowerCase()));
  const pairs = (name: string) => read(name, {}, "a list of key=value, percent-encoded", parsePairs);

  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT || "http://localhost:4318";
  const url = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || `${base.replace(/\/$/, "")}/v1/traces`;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) throw new Error(`${otlp("ENDPOINT")} must be an http(s) URL`);
  const protocols = ["http/protobuf", "http/json"];
  if (env[otlp("PROTOCOL")]?.toLowerCase() === "grpc") {
    throw new Error(`${otlp("PROTOCOL")} must be one of ${protocols.join(", ")}`);
  }
  const samplers = [...SAMPLERS, ...SAMPLERS.map((name) => `parentbased_${name}`)];
  const sampler = choice("OTEL_TRACES_SAMPLER", "parentbased_always_on", samplers);
  const resource = { "service.name": "conclave", ...pairs("OTEL_RESOURCE_ATTRIBUTES") };
  if (env.OTEL_SERVICE_NAME) resource["service.name"] = env.OTEL_SERVICE_NAME;

  return {
    url,
    headers: { ...pairs("OTEL_EXPORTER_OTLP_HEADERS"), ...pairs("OTEL_EXPORTER_OTLP_TRACES_HEADERS") },
    isJson: choice(otlp("PROTOCOL"), "http/protobuf", protocols) === "http/json",
    compression: choice(otlp("COMPRESSION"), "none", ["none", "gzip"]),
    timeout: amount(otlp("TIMEOUT"), 10_000, 0) || MAX_DELAY,
    delay: amount("OTEL_BSP_SCHEDULE_DELAY", 5000, 0),
    batchSize: amount("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512, 1),
    queueSize: amount("OTEL_BSP_MAX_QUEUE_SIZE", 32_768, 1),
    resource,
    ratio: sampler.endsWith("ratio") ? amount("OTEL_TRACES_SAMPLER_ARG", 1, 0, 1) : Number(sampler.endsWith("on")),
    followsParent: sampler.startsWith("parentbased"),
  };
}

function parsePairs(text: string): Record<string, string> | undefined {
  const items = text.split(",").filter((item) => item.trim());
  if (items.some((item) => item.indexOf("=") < 1)) return undefined;
  try {
    return Object.fromEntries(items.map((item) => item.split(/=(.*)/s, 2).map((s) => decodeURIComponent(s.trim()))));
  } catch {
    return undefined;
  }
}
