/** Where @opentelemetry/api keeps what a program has registered. Looking there saves loading the package to ask. */
const REGISTERED = Symbol.for("opentelemetry.js.api.1");

export function isRegistered(api: "trace" | "diag"): boolean {
  return (globalThis as { [REGISTERED]?: Record<string, unknown> })[REGISTERED]?.[api] !== undefined;
}
