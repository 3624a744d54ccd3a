import type { Catalog } from "../../protocol/plugin/plugin.js";

export const middleware = {
  cache: () => import("./cache.js"),
  "circuit-breaker": () => import("./circuit-breaker.js"),
  "rate-limit": () => import("./rate-limit.js"),
  redact: () => import("./redact.js"),
  retry: () => import("./retry.js"),
} satisfies Catalog;
