import type { Env } from "../../config/interpolate.js";

/** What the standard variables say. Times are in milliseconds. */
export interface Settings {
  url: string;
  headers: Record<string, string>;
  isJson: boolean;
  isGzipped: boolean;
  timeout: number;
  delay: number;
  batchSize: number;
  queueSize: number;
  resource: Record<string, string>;
  /** The share of traces to keep, and whether a parent's choice overrides it. */
  ratio: number;
  followsParent: boolean;
}

/** Throws if a variable is malformed, or asks for something that is not supported. */
export function readSettings(env: Env): Settings {
  const otlp = (key: string) =>
    env[`OTEL_EXPORTER_OTLP_TRACES_${key}`] ? `OTEL_EXPORTER_OTLP_TRACES_${key}` : `OTEL_EXPORTER_OTLP_${key}`;
  const amount = (name: string, standard: number, least = 1) => {
    const value = Number(env[name] || standard);
    if (!(value >= least && value < 2 ** 31)) throw new Error(`${name} must be a number, ${least} or more`);
    return value;
  };
  const choice = (name: string, ...choices: string[]) => {
    const value = env[name]?.toLowerCase() || (choices[0] as string);
    if (!choices.includes(value)) throw new Error(`${name} must be one of ${choices.join(", ")}`);
    return value;
  };
  const pairs = (name: string) => {
    const items = (env[name] ?? "").split(",").filter((item) => item.trim());
    if (items.some((item) => item.indexOf("=") < 1)) throw new Error(`${name} must be a list of key=value`);
    return Object.fromEntries(items.map((item) => item.split(/=(.*)/s, 2).map((s) => decodeURIComponent(s.trim()))));
  };

  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT || "http://localhost:4318";
  const url = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || `${base.replace(/\/$/, "")}/v1/traces`;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) throw new Error(`${otlp("ENDPOINT")} must be an http(s) URL`);
  const samplers = ["always_on", "always_off", "traceidratio"];
  const sampler = choice("OTEL_TRACES_SAMPLER", ...samplers.map((name) => `parentbased_${name}`), ...samplers);
  const resource = { "service.name": "conclave", ...pairs("OTEL_RESOURCE_ATTRIBUTES") };
  if (env.OTEL_SERVICE_NAME) resource["service.name"] = env.OTEL_SERVICE_NAME;

  return {
    url,
    headers: { ...pairs("OTEL_EXPORTER_OTLP_HEADERS"), ...pairs("OTEL_EXPORTER_OTLP_TRACES_HEADERS") },
    isJson: choice(otlp("PROTOCOL"), "http/protobuf", "http/json") === "http/json",
    isGzipped: choice(otlp("COMPRESSION"), "none", "gzip") === "gzip",
    timeout: amount(otlp("TIMEOUT"), 10_000),
    delay: amount("OTEL_BSP_SCHEDULE_DELAY", 5000, 0),
    batchSize: amount("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512),
    queueSize: amount("OTEL_BSP_MAX_QUEUE_SIZE", 32_768),
    resource,
    ratio: sampler.endsWith("ratio") ? amount("OTEL_TRACES_SAMPLER_ARG", 1, 0) : Number(sampler.endsWith("on")),
    followsParent: sampler.startsWith("parentbased"),
  };
}
